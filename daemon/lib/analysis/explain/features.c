#include "daemon/lib/analysis/explain/features.h"

#include <math.h>

#define MAX_FEATURES 256
#define MAX_VALUES 8192 /* of one feature: more than there are instances */
#define MAX_ALL_VALUES 131072
#define PEAK_RATIO 3 /* between the excess of the peak's shortest and that of the next slow instance */

static const Instance *instance_at(const Features *features, uint32_t index) {
    return &g_array_index(features->instances, Instance, index);
}

static bool has_bytes(const Value *value) {
    return value->type >= VALUE_STRING;
}

static guint hash_value(const void *known) {
    const Value *value = known;
    if (!has_bytes(value))
        return value->natural * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    return g_string_hash(&(GString){ (char *)value->bytes, value->size });
}

static gboolean same_value(const void *left, const void *right) {
    const Value *a = left, *b = right;
    if (a->type != b->type || !has_bytes(a))
        return a->type == b->type && a->natural == b->natural;
    return a->size == b->size && (a->size == 0 || memcmp(a->bytes, b->bytes, a->size) == 0);
}

static void feature_value_free(void *known) {
    value_clear(known);
    g_free(known);
}

static Feature *add_feature(Features *features, CorrelationKind kind, uint64_t key) {
    Feature *feature = g_new(Feature, 1);
    *feature = (Feature){ key, kind, g_hash_table_new(hash_value, same_value),
                          g_ptr_array_new_with_free_func(feature_value_free), .last_instance = UINT32_MAX };
    g_ptr_array_add(features->all, feature);
    return feature;
}

static void feature_free(void *pointer) {
    Feature *feature = pointer;
    g_hash_table_unref(feature->by_value);
    g_ptr_array_unref(feature->values);
    g_free(feature->ranges);
    g_free(feature);
}

static int descending(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

/* A rare problem may share the slowest percent with mere jitter. A wide step in length separates the two. */
static int64_t find_peak(const Cohorts *cohorts) {
    g_autoptr(GArray) lengths = g_array_new(false, false, sizeof(int64_t));
    for (unsigned i = 0; i < cohorts->instances->len; i++) {
        const Instance *instance = &g_array_index(cohorts->instances, Instance, i);
        if (instance->slow)
            g_array_append_vals(lengths, &(int64_t){ instance_length(instance) }, 1);
    }
    g_array_sort(lengths, descending);

    const int64_t *ns = (int64_t *)lengths->data;
    double typical_ns = cohorts->overview.mean_ns[GROUP_TYPICAL], widest = PEAK_RATIO;
    int64_t from_ns = INT64_MAX;
    for (unsigned i = 1; i < lengths->len; i++) {
        double ratio = ((double)ns[i - 1] - typical_ns) / ((double)ns[i] - typical_ns);
        if (ratio >= widest) {
            widest = ratio;
            from_ns = ns[i - 1];
        }
    }
    return from_ns;
}

bool features_in_tier(const Features *features, uint32_t index, Tier tier) {
    const Instance *instance = instance_at(features, index);
    return tier == TIER_PEAK ? instance_length(instance) >= features->peak_from_ns
                             : tier == (Tier)instance_group(instance);
}

Features *features_new(const Tables *tables, const Cohorts *cohorts) {
    Features *features = g_new(Features, 1);
    *features = (Features){
        .tables = tables,
        .instances = cohorts->instances,
        .peak_from_ns = find_peak(cohorts),
        .all = g_ptr_array_new_with_free_func(feature_free),
        .arguments = g_hash_table_new(g_int64_hash, g_int64_equal),
        .marks = g_hash_table_new(g_int64_hash, g_int64_equal),
    };
    features->process = add_feature(features, CORRELATION_PROCESS, 0);
    features->thread = add_feature(features, CORRELATION_THREAD, 0);
    for (unsigned i = 0; i < cohorts->instances->len; i++)
        for (Tier tier = 0; tier < N_TIERS; tier++)
            features->n_instances[tier] += features_in_tier(features, i, tier);
    return features;
}

void features_free(Features *features) {
    g_hash_table_unref(features->arguments);
    g_hash_table_unref(features->marks);
    g_ptr_array_unref(features->all);
    g_free(features);
}

static FeatureValue *find_value(Features *features, Feature *feature, Value value) {
    value.size = has_bytes(&value) ? MIN(value.size, FEATURE_MAX_BYTES) : 0;
    FeatureValue *known = g_hash_table_lookup(feature->by_value, &value);
    /* Unique ids use up the common allowance, which must still leave room for a feature with few values. */
    size_t limit = features->n_values < MAX_ALL_VALUES ? MAX_VALUES : MAX_ALL_VALUES / MAX_FEATURES;
    if (known || feature->values->len >= limit)
        return known;

    known = g_new(FeatureValue, 1);
    *known = (FeatureValue){ value_copy(value), .last_instance = UINT32_MAX };
    g_hash_table_add(feature->by_value, known);
    g_ptr_array_add(feature->values, known);
    features->n_values++;
    return known;
}

static double number_of(const Value *value) {
    if (value->type == VALUE_INT || value->type == VALUE_UINT)
        return value->type == VALUE_INT ? (double)value->integer : (double)value->natural;
    return value->type == VALUE_DOUBLE && isfinite(value->real) ? value->real : NAN;
}

bool features_read(Features *features, uint32_t span, uint32_t site, const Value *value, Observation *ret) {
    GHashTable *table = value ? features->arguments : features->marks;
    uint64_t key = (uint64_t)span << 32 | tables_name_id(features->tables, site);
    Feature *feature = g_hash_table_lookup(table, &key);
    if (!feature && features->all->len == MAX_FEATURES)
        return false;
    if (!feature)
        g_hash_table_add(table,
                         feature = add_feature(features, value ? CORRELATION_EQUAL : CORRELATION_MARK, key));

    Value seen = value ? *value : (Value){ VALUE_BOOL, .natural = true };
    *ret = (Observation){ feature, find_value(features, feature, seen), number_of(&seen) };
    return true;
}

static void add_number(Features *features, Feature *feature, uint32_t instance, double number) {
    if (!feature->ranges) {
        feature->ranges = g_new0(Range, features->instances->len);
        for (unsigned i = 0; i < features->instances->len; i++)
            feature->ranges[i] = (Range){ NAN, NAN };
    }
    Range *range = &feature->ranges[instance];
    *range = (Range){ fmin(range->min, number), fmax(range->max, number) };
}

void features_add(Features *features, uint32_t instance, const Observation *observation) {
    Feature *feature = observation->feature;
    for (Tier tier = 0; tier < N_TIERS; tier++) {
        if (!features_in_tier(features, instance, tier))
            continue;
        feature->n_instances[tier] += feature->last_instance != instance;
        feature->n_observations[tier]++;
        if (observation->known)
            observation->known->hits[tier] += observation->known->last_instance != instance;
    }
    feature->last_instance = instance;
    if (observation->known)
        observation->known->last_instance = instance;
    if (!isnan(observation->number))
        add_number(features, feature, instance, observation->number);
}

static void add_id(Features *features, Feature *feature, uint32_t instance, uint32_t id) {
    features_add(
        features, instance,
        &(Observation){ feature, find_value(features, feature, (Value){ VALUE_UINT, .natural = id }), NAN });
}

void features_add_thread(Features *features, uint32_t instance, uint32_t thread) {
    add_id(features, features->thread, instance, thread);
    add_id(features, features->process, instance, tables_thread(features->tables, thread)->process);
}
