#include "daemon/lib/analysis/explain/evidence.h"

#include <math.h>

#define FALSE_ALARM_RATE 0.001
#define LEAST_SLOW_RATE 0.25
#define LEAST_RATIO 4
#define AMPLE_DIFFERENCE 0.4

/* Returns how many typical instances would have the feature if they had as many chances as the slow ones. */
static double typical_hits(const Evidence *evidence) {
    double n = evidence->n[GROUP_TYPICAL], hits = evidence->hits[GROUP_TYPICAL];
    if (evidence->exposure < 1.5)
        return hits;
    return round(n * (1 - pow(1 - (hits + 1) / (n + 1), evidence->exposure)));
}

double evidence_contrast(const Evidence *evidence) {
    double slow = evidence->hits[GROUP_SLOW] / evidence->n[GROUP_SLOW];
    double typical = typical_hits(evidence) / evidence->n[GROUP_TYPICAL];
    bool telling =
        slow - typical >= AMPLE_DIFFERENCE || (slow >= LEAST_SLOW_RATE && slow >= LEAST_RATIO * typical);
    return telling ? slow - typical : 0;
}

static double log_choose(double n, double k) {
    int sign;
    return lgamma_r(n + 1, &sign) - lgamma_r(k + 1, &sign) - lgamma_r(n - k + 1, &sign);
}

bool evidence_is_significant(const Evidence *evidence, double n_tried) {
    double n_slow = evidence->n[GROUP_SLOW], n_typical = evidence->n[GROUP_TYPICAL];
    double hits = evidence->hits[GROUP_SLOW] + typical_hits(evidence), chance = 0;
    for (int k = (int)evidence->hits[GROUP_SLOW]; k <= MIN(n_slow, hits); k++)
        chance += exp(log_choose(n_slow, k) + log_choose(n_typical, hits - k) -
                      log_choose(n_slow + n_typical, hits));
    return chance * n_tried <= FALSE_ALARM_RATE;
}
