/*
 * A feature is something that might set the slow instances apart: an argument or mark of some span, the
 * thread or the process. This file counts, for each value of each feature, the instances of each tier that
 * have it.
 */
#pragma once

#include "daemon/lib/analysis/explain/population.h"

#define FEATURE_MAX_BYTES 200 /* Longer text is compared by its start. */

/* The tiers are the two groups, and the slow instances that stand far above the other slow ones,
 * if any do. */
typedef enum Tier {
    TIER_TYPICAL = GROUP_TYPICAL,
    TIER_SLOW = GROUP_SLOW,
    TIER_PEAK,
    N_TIERS,
} Tier;

typedef struct FeatureValue {
    Value value; /* owns its bytes */
    uint32_t hits[N_TIERS];
    uint32_t last_instance;
} FeatureValue;

typedef struct Range {
    double min, max; /* NAN where the instance has no number */
} Range;

typedef struct Feature {
    uint64_t key; /* the span's name, then the argument's or the mark's */
    CorrelationKind kind;
    GHashTable *by_value; /* a set of values */
    GPtrArray *values;
    Range *ranges; /* by instance; NULL until a number is seen */
    uint32_t n_instances[N_TIERS];
    uint64_t n_observations[N_TIERS];
    uint32_t last_instance;
} Feature;

typedef struct Features {
    const Tables *tables;
    const GArray *instances;
    int64_t peak_from_ns;
    uint32_t n_instances[N_TIERS];
    GPtrArray *all;
    GHashTable *arguments, *marks; /* sets of features, by key */
    Feature *thread, *process;
    size_t n_values;
} Features;

/* One occurrence of a feature. It counts only if the instance turns out to have waited for its segment. */
typedef struct Observation {
    Feature *feature;
    FeatureValue *known; /* NULL where the feature has too many */
    double number;       /* NAN if it is none */
} Observation;

Features *features_new(const Tables *tables, const Cohorts *cohorts);
void features_free(Features *features);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Features, features_free)

/* Reads an argument, or with no value a mark, of the span named `span`.
 * Fails if there are too many features. */
bool features_read(Features *features, uint32_t span, uint32_t site, const Value *value, Observation *ret);
/* Add all observations of one instance before any of the next. */
void features_add(Features *features, uint32_t instance, const Observation *observation);
void features_add_thread(Features *features, uint32_t instance, uint32_t thread);
bool features_in_tier(const Features *features, uint32_t instance, Tier tier);
