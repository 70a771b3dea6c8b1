/* A fine histogram of span lengths, which says how much is left at each --min-duration. */
#pragma once

#include "daemon/lib/spans/query.h"

/* What remains when only spans of at least `min_ns` are kept. */
typedef struct LengthStep {
    int64_t min_ns;
    uint64_t n_spans;
    double weight; /* The events to write, in plain spans. Arguments, marks and flows add to their span's. */
} LengthStep;

/*
 * Walks the capture once, and returns LengthSteps by rising length. The first keeps all that the query does,
 * each further one keeps less, and the last keeps no span. Lengths within 0.1 % of each other share a step.
 */
GArray *span_lengths_collect(const Query *query, Capture *capture, GError **error);
/* Returns the weight that remains at any minimum. */
double span_lengths_weight_at(const GArray *steps, int64_t min_ns);
