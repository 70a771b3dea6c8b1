/* A diff as rows, and the gate that fails a build which got slower. */
#pragma once

#include "daemon/lib/analysis/diff.h"
#include "daemon/lib/report/result.h"

typedef struct DiffView {
    const Diff *diff;
    Basis basis;
    uint64_t max_rows;        /* of each table; a row that fails the gate is always there */
    double fail_over_percent; /* negative without a gate */
    TimeUnit time_unit;
} DiffView;

/* The diff must outlive the result. */
void diff_view_fill(const DiffView *view, Result *result);
/* Fails, naming the first row that is over the limit, or if there is nothing to judge. */
bool diff_view_pass_gate(const DiffView *view, GError **error);
