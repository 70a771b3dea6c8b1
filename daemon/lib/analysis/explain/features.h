/*
 * What the instances have that might set the slow ones apart. Each argument and mark of each span is a
 * feature, and so are the thread and the process; each value of a feature is a level.
 */
#pragma once

#include "daemon/lib/analysis/explain/population.h"

#define FEATURE_MAX_BYTES 200 /* longer text is compared by its start */

/* The groups, and the slow instances that stand far above the other slow ones, if some do. */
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
    GHashTable *by_value; /* a set of levels */
    GPtrArray *levels;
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
    size_t n_levels;
} Features;

/* One sighting of a feature, which is not yet known to belong to a instance. */
typedef struct Observation {
    Feature *feature;
    FeatureValue *level; /* NULL where the feature has too many */
    double number;       /* NAN if it is none */
} Observation;

Features *features_new(const Tables *tables, const Cohorts *cohorts);
void features_free(Features *features);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Features, features_free)

/* An argument, or with no value a mark, in the span named `span`. Fails where there are too many features. */
bool features_read(Features *features, uint32_t span, uint32_t site, const Value *value, Observation *ret);
/* All that one instance has must be added before anything of the next. */
void features_add(Features *features, uint32_t instance, const Observation *observation);
void features_add_thread(Features *features, uint32_t instance, uint32_t thread);
bool features_in_tier(const Features *features, uint32_t instance, Tier tier);

/* A value with bytes of its own, and its end. */
Value value_copy(Value value);
void value_clear(Value *value);
