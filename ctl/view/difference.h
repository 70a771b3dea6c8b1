/* A diff as text or JSON. */
#pragma once

#include "ctl/cli/terminal.h"
#include "daemon/lib/analysis/diff.h"

typedef struct DiffView {
    const Diff *diff;
    Basis basis;
    uint64_t max_rows;        /* of each table in the text */
    double fail_over_percent; /* negative without a gate */
    TimeUnit time_unit;
} DiffView;

void print_diff(const DiffView *view);
void print_diff_json(const DiffView *view);

bool diff_view_fails(const DiffView *view, const DiffRow *row);
/* "main > load > parse" */
char *diff_row_path(const DiffRow *row);
