/* What changed from some runs to others, by name and by call path. docs/diff.md gives the method. */
#pragma once

#include "daemon/lib/analysis/diff_row.h"

/* One side of a diff, which has at least one run. */
typedef struct DiffSide {
    Profile *const *runs;
    unsigned n_runs;
} DiffSide;

/* Both lists of DiffRow have the changes first, largest impact first. Names belong to the captures. */
typedef struct Diff {
    GPtrArray *names, *paths;
    DiffRow *
        *by_node; /* the row of each node of the last run of B, by the node's id; NULL where it has none */
} Diff;

Diff *diff_new(DiffSide before, DiffSide after, Basis basis, bool judges_tails);
void diff_free(Diff *diff);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Diff, diff_free)

/* Whether the row hung, or it or its tail is slower by more than `percent`, and not by chance. */
bool diff_row_exceeds(const DiffRow *row, double percent);
