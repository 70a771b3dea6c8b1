/* A diff as rows, and the gate that fails a build which got slower. */
#pragma once

#include "daemon/lib/analysis/diff.h"
#include "daemon/lib/report/result.h"

typedef struct DiffView {
    const Diff *diff;
    const GPtrArray *before, *after; /* Capture */
    Basis basis;
    uint64_t max_rows;        /* of each table; a row that fails the gate is always there */
    double fail_over_percent; /* negative without a gate */
    TimeUnit time_unit;
} DiffView;

/* Returns why the gate fails, or NULL. The text is the result's, and the diff must outlive the result. */
const char *diff_view_fill(const DiffView *view, Result *result);
/* Fails if there is a gate, but nothing for it to judge. */
bool diff_view_check_gate(const DiffView *view, GError **error);
/* Returns a phrase to follow the row's name. It is about the tail, unless the row is slower by
 * `over_percent`. */
char *diff_describe(const DiffRow *change, double over_percent);
