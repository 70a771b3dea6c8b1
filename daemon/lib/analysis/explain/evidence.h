/* Judges whether something is more common among the slow instances than chance would make it. */
#pragma once

#include "daemon/lib/analysis/explain/explanation.h"

typedef struct Evidence {
    double n[N_GROUPS], hits[N_GROUPS]; /* instances: all, and those that have it */
    double exposure;                    /* how many times more chances a slow one had, as with more calls */
} Evidence;

/* Returns the difference between the groups' rates, or 0 if it is too small to report. */
double evidence_contrast(const Evidence *evidence);
/* Applies Fisher's exact test, one-sided, with a correction for the number of things that were tried. */
bool evidence_is_significant(const Evidence *evidence, double n_tried);
