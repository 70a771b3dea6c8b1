/* What changed from one capture to another, by name and by call path. docs/explain.md gives the method. */
#pragma once

#include "daemon/lib/analysis/profile.h"

typedef enum Basis {
    BASIS_CALL,  /* the mean time of one call */
    BASIS_TOTAL, /* the time of all calls */
} Basis;

typedef enum Verdict {
    VERDICT_NOISE,
    VERDICT_SLOWER,
    VERDICT_FASTER,
    VERDICT_NEW,
    VERDICT_GONE,
} Verdict;

typedef struct DiffRow DiffRow;
struct DiffRow {
    const char *name;
    const DiffRow *parent; /* of a call path below the top */
    unsigned depth;        /* from 1 */
    Figures before, after;
    double before_ns, after_ns; /* on the diff's basis */
    Verdict verdict;
    double change;      /* 0.1 is 10 % slower; 0 for a new or a vanished row */
    double sure_change; /* the same, without what outliers may have added; 0 within noise */
    double impact_ns;   /* what the change of its self time adds up to */
};

/* Both lists of DiffRow have the changes first, largest impact first. Names belong to the captures. */
typedef struct Diff {
    GPtrArray *names, *paths;
} Diff;

/* A sampled function has no calls to count, so its row compares CPU time on either basis. */
static inline bool diff_row_is_sampled(const DiffRow *row) {
    return row->before.is_sampled || row->after.is_sampled;
}

Diff *diff_new(const Profile *before, const Profile *after, Basis basis);
void diff_free(Diff *diff);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Diff, diff_free)

/* Whether the row is slower by more than `percent`, and not by chance. */
bool diff_row_exceeds(const DiffRow *row, double percent);
