#include "daemon/lib/analysis/explain/correlations.h"

#include <math.h>

#include "daemon/lib/analysis/explain/evidence.h"

#define MAX_CORRELATIONS_PER_FEATURE 3
#define MAX_CORRELATIONS 8
#define SEQUENCE_RISES 0.9 /* the part of its steps that go up, from which a number is taken to count up */

/* With too few slow instances for a test, a value must be very unlikely among the typical instances. */
#define FEW_SLOW 4
#define LEAST_TYPICAL 20
#define MAX_NOVELTY 0.01 /* the chance that one more typical instance would bring a new value */

/* A comparison sets one tier against the typical instances, for one feature. */
typedef struct Comparison {
    const Features *features;
    const Feature *feature;
    Tier tier;
    bool on_the_span; /* rather than on a descendant */
} Comparison;

static double exposure_of(const Comparison *comparison) {
    const Feature *feature = comparison->feature;
    if (!feature->n_instances[TIER_TYPICAL] || !feature->n_instances[comparison->tier])
        return 1;
    return ((double)feature->n_observations[comparison->tier] / feature->n_instances[comparison->tier]) /
           ((double)feature->n_observations[TIER_TYPICAL] / feature->n_instances[TIER_TYPICAL]);
}

static bool only_few_slow_have(const Evidence *evidence) {
    return evidence->n[GROUP_SLOW] <= FEW_SLOW && evidence->hits[GROUP_SLOW] == evidence->n[GROUP_SLOW] &&
           evidence->hits[GROUP_TYPICAL] == 0 && evidence->n[GROUP_TYPICAL] >= LEAST_TYPICAL;
}

/* By Good and Turing's estimate, a new value is as likely as the values that were seen once. */
static bool new_values_are_rare(const Comparison *comparison, const FeatureValue *known) {
    const Feature *feature = comparison->feature;
    if (!feature->n_instances[TIER_TYPICAL])
        return known->value.type == VALUE_BOOL || comparison->on_the_span;
    double n_seen_once = 0;
    for (unsigned i = 0; i < feature->values->len; i++)
        n_seen_once += ((FeatureValue *)feature->values->pdata[i])->hits[TIER_TYPICAL] == 1;
    return feature->n_instances[TIER_TYPICAL] >= LEAST_TYPICAL &&
           n_seen_once * exposure_of(comparison) <= MAX_NOVELTY * feature->n_instances[TIER_TYPICAL];
}

static Correlation correlation_of(const Comparison *comparison, CorrelationKind kind,
                                  const Evidence *evidence) {
    const Features *features = comparison->features;
    Correlation correlation = { kind, .n_peak = comparison->tier == TIER_PEAK
                                                    ? features->n_instances[TIER_PEAK]
                                                    : 0 };
    if (kind != CORRELATION_THREAD && kind != CORRELATION_PROCESS) {
        correlation.span = tables_site(features->tables, comparison->feature->key >> 32)->name;
        correlation.key = tables_site(features->tables, (uint32_t)comparison->feature->key)->name;
    }
    correlation.rate[GROUP_TYPICAL] = evidence->hits[GROUP_TYPICAL] / features->n_instances[TIER_TYPICAL];
    correlation.rate[GROUP_SLOW] = evidence->hits[GROUP_SLOW] / features->n_instances[comparison->tier];
    return correlation;
}

static double sharpness(const Correlation *correlation) {
    return correlation->rate[GROUP_SLOW] - correlation->rate[GROUP_TYPICAL];
}

static int sharpest_first(const void *left, const void *right) {
    return (sharpness(left) < sharpness(right)) - (sharpness(left) > sharpness(right));
}

static void keep_sharpest(GArray *found, unsigned limit) {
    g_array_sort(found, sharpest_first);
    g_array_set_size(found, MIN(found->len, limit));
}

/* The correlations borrow their values. */
static void find_values(const Comparison *comparison, GArray *found) {
    const GPtrArray *values = comparison->feature->values;
    const uint32_t *n_instances = comparison->features->n_instances;
    Evidence evidence = { { n_instances[TIER_TYPICAL], n_instances[comparison->tier] },
                          .exposure = exposure_of(comparison) };
    for (unsigned i = 0; i < values->len; i++) {
        const FeatureValue *known = values->pdata[i];
        evidence.hits[GROUP_TYPICAL] = known->hits[TIER_TYPICAL];
        evidence.hits[GROUP_SLOW] = known->hits[comparison->tier];
        if (evidence_contrast(&evidence) == 0 ||
            !(evidence_is_significant(&evidence, (double)values->len * comparison->features->all->len) ||
              (only_few_slow_have(&evidence) && new_values_are_rare(comparison, known))))
            continue;
        Correlation correlation = correlation_of(comparison, comparison->feature->kind, &evidence);
        correlation.value = known->value;
        g_array_append_val(found, correlation);
    }
    keep_sharpest(found, MAX_CORRELATIONS_PER_FEATURE);
}

/* Sequence numbers and timestamps only say when an instance ran. */
static bool counts_up(const Features *features, const Feature *feature) {
    g_autofree const Range **last = g_new0(const Range *, tables_n_threads(features->tables));
    double n_steps = 0, n_rises = 0;
    for (unsigned i = 0; i < features->instances->len; i++) {
        uint32_t thread = g_array_index(features->instances, Instance, i).thread;
        if (isnan(feature->ranges[i].max))
            continue;
        n_steps += last[thread] != NULL;
        n_rises += last[thread] && feature->ranges[i].max > last[thread]->max;
        last[thread] = &feature->ranges[i];
    }
    return n_steps > 0 && n_rises >= SEQUENCE_RISES * n_steps;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Returns each instance's extreme, negated for CORRELATION_AT_MOST so that one search serves both ways. */
static GArray *sorted_extremes(const Comparison *comparison, Tier tier, CorrelationKind kind) {
    const Range *ranges = comparison->feature->ranges;
    GArray *numbers = g_array_new(false, false, sizeof(double));
    for (unsigned i = 0; i < comparison->features->instances->len; i++) {
        double number = kind == CORRELATION_AT_LEAST ? ranges[i].max : -ranges[i].min;
        if (features_in_tier(comparison->features, i, tier) && !isnan(number))
            g_array_append_val(numbers, number);
    }
    g_array_sort(numbers, ascending);
    return numbers;
}

/* Tries each slow value as the threshold, and leaves the evidence for the best. */
static double best_threshold(const double *slow, const double *typical, Evidence *best) {
    Evidence evidence = *best;
    double threshold = NAN, best_contrast = 0;
    for (size_t i = 0, n_below = 0; i < (size_t)evidence.n[GROUP_SLOW]; i++) {
        while (n_below < (size_t)evidence.n[GROUP_TYPICAL] && typical[n_below] < slow[i])
            n_below++;
        evidence.hits[GROUP_SLOW] = evidence.n[GROUP_SLOW] - (double)i;
        evidence.hits[GROUP_TYPICAL] = evidence.n[GROUP_TYPICAL] - (double)n_below;
        if (evidence_contrast(&evidence) > best_contrast) {
            best_contrast = evidence_contrast(&evidence);
            threshold = slow[i];
            *best = evidence;
        }
    }
    return threshold;
}

static bool find_range(const Comparison *comparison, CorrelationKind kind, Correlation *ret) {
    g_autoptr(GArray) slow = sorted_extremes(comparison, comparison->tier, kind);
    g_autoptr(GArray) typical = sorted_extremes(comparison, TIER_TYPICAL, kind);
    if (typical->len == 0 || slow->len < comparison->features->n_instances[comparison->tier] / 4)
        return false;

    const double *usual = (double *)typical->data;
    Evidence evidence = { { typical->len, slow->len }, .exposure = exposure_of(comparison) };
    double threshold = best_threshold((double *)slow->data, usual, &evidence);
    if (isnan(threshold))
        return false;
    double largest = usual[typical->len - 1];
    bool far_out = only_few_slow_have(&evidence) && threshold - largest > largest - usual[0];
    if (!far_out && !evidence_is_significant(&evidence, 2.0 * slow->len * comparison->features->all->len))
        return false;

    double sign = kind == CORRELATION_AT_LEAST ? 1 : -1;
    *ret = correlation_of(comparison, kind, &evidence);
    ret->value = (Value){ VALUE_DOUBLE, .real = sign * threshold };
    ret->typical_median = sign * usual[typical->len / 2];
    return true;
}

/* A range replaces a feature's single values where it tells the groups apart better than the best of them. */
static bool compare_feature(const Comparison *comparison, GArray *found) {
    g_autoptr(GArray) own = g_array_new(false, false, sizeof(Correlation));
    find_values(comparison, own);

    bool measures = comparison->feature->ranges && !counts_up(comparison->features, comparison->feature);
    for (CorrelationKind kind = CORRELATION_AT_LEAST; measures && kind <= CORRELATION_AT_MOST; kind++) {
        Correlation range;
        if (find_range(comparison, kind, &range) &&
            (own->len == 0 || sharpness(&range) > sharpness((Correlation *)own->data)))
            g_array_append_val(g_array_set_size(own, 0), range);
    }
    for (unsigned i = 0; i < own->len; i++) {
        Correlation correlation = g_array_index(own, Correlation, i);
        correlation.value = value_copy(correlation.value);
        g_array_append_val(found, correlation);
    }
    return own->len > 0;
}

void correlations_find(const Features *features, uint32_t name, GArray *found) {
    for (unsigned i = 0; i < features->all->len; i++) {
        const Feature *feature = features->all->pdata[i];
        Comparison comparison = { features, feature, TIER_SLOW, feature->key >> 32 == name };
        if (compare_feature(&comparison, found) || features->n_instances[TIER_PEAK] == 0)
            continue;
        comparison.tier = TIER_PEAK;
        compare_feature(&comparison, found);
    }
    keep_sharpest(found, MAX_CORRELATIONS);
}
