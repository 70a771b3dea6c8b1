#include "daemon/tree/explain/traits.h"

#include <math.h>

#include "daemon/tree/explain/evidence.h"

#define MAX_FEATURES 256
#define MAX_LEVELS 8192 /* of one feature: more than there are picks */
#define MAX_ALL_LEVELS 131072
#define MAX_TRAITS_PER_FEATURE 3
#define MAX_TRAITS 8

/* Too few slow instances for a test need a value that the typical ones make very unlikely. */
#define FEW_SLOW 4
#define LEAST_TYPICAL 20
#define MAX_NOVELTY 0.01 /* the chance that one more typical instance would bring a new value */

struct Level {
    Value value; /* owns its bytes */
    uint32_t hits[N_GROUPS];
    uint32_t last_pick;
};

typedef struct Range {
    double min, max; /* NAN where the pick has no number */
} Range;

struct Feature {
    uint64_t key; /* the span's name, then the argument's or the mark's */
    TraitKind kind;
    GHashTable *levels; /* a set, by value */
    GPtrArray *in_order;
    Range *ranges; /* by pick; NULL until a number is seen */
    uint32_t n_picks[N_GROUPS];
    uint64_t n_sightings[N_GROUPS];
    uint32_t last_pick;
};

struct Traits {
    const Tables *tables;
    uint32_t name;
    const GArray *picks;
    double n[N_GROUPS];
    GPtrArray *features;
    GHashTable *arguments, *marks; /* sets of features, by key */
    Feature *thread, *process;
    size_t n_levels;
};

static const Pick *pick_at(const Traits *traits, uint32_t index) {
    return &g_array_index(traits->picks, Pick, index);
}

static bool has_bytes(const Value *value) {
    return value->type >= VALUE_STRING;
}

static Value copy_value(Value value) {
    if (has_bytes(&value))
        value.bytes = value.size ? g_memdup2(value.bytes, value.size) : g_strdup("");
    return value;
}

static void clear_value(Value *value) {
    if (has_bytes(value))
        g_free((char *)value->bytes);
}

static guint hash_level(const void *level) {
    const Value *value = level;
    if (!has_bytes(value))
        return value->natural * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    return g_string_hash(&(GString){ (char *)value->bytes, value->size });
}

static gboolean same_level(const void *left, const void *right) {
    const Value *a = left, *b = right;
    if (a->type != b->type || !has_bytes(a))
        return a->type == b->type && a->natural == b->natural;
    return a->size == b->size && (a->size == 0 || memcmp(a->bytes, b->bytes, a->size) == 0);
}

static void level_free(void *level) {
    clear_value(level);
    g_free(level);
}

static Feature *add_feature(Traits *traits, TraitKind kind, uint64_t key) {
    Feature *feature = g_new(Feature, 1);
    *feature = (Feature){ key, kind, g_hash_table_new(hash_level, same_level),
                          g_ptr_array_new_with_free_func(level_free), .last_pick = UINT32_MAX };
    g_ptr_array_add(traits->features, feature);
    return feature;
}

static void feature_free(void *pointer) {
    Feature *feature = pointer;
    g_hash_table_unref(feature->levels);
    g_ptr_array_unref(feature->in_order);
    g_free(feature->ranges);
    g_free(feature);
}

Traits *traits_new(const Tables *tables, uint32_t name, const GArray *picks) {
    Traits *traits = g_new(Traits, 1);
    *traits = (Traits){
        .tables = tables,
        .name = name,
        .picks = picks,
        .features = g_ptr_array_new_with_free_func(feature_free),
        .arguments = g_hash_table_new(g_int64_hash, g_int64_equal),
        .marks = g_hash_table_new(g_int64_hash, g_int64_equal),
    };
    traits->process = add_feature(traits, TRAIT_PROCESS, 0);
    traits->thread = add_feature(traits, TRAIT_THREAD, 0);
    for (unsigned i = 0; i < picks->len; i++)
        traits->n[pick_group(pick_at(traits, i))]++;
    return traits;
}

void traits_free(Traits *traits) {
    g_hash_table_unref(traits->arguments);
    g_hash_table_unref(traits->marks);
    g_ptr_array_unref(traits->features);
    g_free(traits);
}

static Level *level_of(Traits *traits, Feature *feature, Value value) {
    value.size = has_bytes(&value) ? MIN(value.size, TRAITS_MAX_BYTES) : 0;
    Level *level = g_hash_table_lookup(feature->levels, &value);
    /* Ids use up the common allowance; that must not blind a feature with a handful of values. */
    size_t limit = traits->n_levels < MAX_ALL_LEVELS ? MAX_LEVELS : MAX_ALL_LEVELS / MAX_FEATURES;
    if (level || feature->in_order->len >= limit)
        return level;

    level = g_new(Level, 1);
    *level = (Level){ copy_value(value), .last_pick = UINT32_MAX };
    g_hash_table_add(feature->levels, level);
    g_ptr_array_add(feature->in_order, level);
    traits->n_levels++;
    return level;
}

static double number_of(const Value *value) {
    if (value->type == VALUE_INT || value->type == VALUE_UINT)
        return value->type == VALUE_INT ? (double)value->integer : (double)value->natural;
    return value->type == VALUE_DOUBLE && isfinite(value->real) ? value->real : NAN;
}

bool traits_read(Traits *traits, uint32_t span, uint32_t site, const Value *value, Clue *ret) {
    GHashTable *features = value ? traits->arguments : traits->marks;
    uint64_t key = (uint64_t)span << 32 | tables_name_id(traits->tables, site);
    Feature *feature = g_hash_table_lookup(features, &key);
    if (!feature && traits->features->len == MAX_FEATURES)
        return false;
    if (!feature)
        g_hash_table_add(features, feature = add_feature(traits, value ? TRAIT_EQUAL : TRAIT_MARK, key));

    Value seen = value ? *value : (Value){ VALUE_BOOL, .natural = true };
    *ret = (Clue){ feature, level_of(traits, feature, seen), number_of(&seen) };
    return true;
}

static void add_number(Traits *traits, Feature *feature, uint32_t pick, double number) {
    if (!feature->ranges) {
        feature->ranges = g_new0(Range, traits->picks->len);
        for (unsigned i = 0; i < traits->picks->len; i++)
            feature->ranges[i] = (Range){ NAN, NAN };
    }
    Range *range = &feature->ranges[pick];
    *range = (Range){ fmin(range->min, number), fmax(range->max, number) };
}

void traits_add(Traits *traits, uint32_t pick, const Clue *clue) {
    Group group = pick_group(pick_at(traits, pick));
    Feature *feature = clue->feature;
    feature->n_picks[group] += feature->last_pick != pick;
    feature->last_pick = pick;
    feature->n_sightings[group]++;
    if (clue->level && clue->level->last_pick != pick) {
        clue->level->hits[group]++;
        clue->level->last_pick = pick;
    }
    if (!isnan(clue->number))
        add_number(traits, feature, pick, clue->number);
}

static void add_id(Traits *traits, Feature *feature, uint32_t pick, uint32_t id) {
    traits_add(traits, pick,
               &(Clue){ feature, level_of(traits, feature, (Value){ VALUE_UINT, .natural = id }), NAN });
}

void traits_add_thread(Traits *traits, uint32_t pick, uint32_t thread) {
    add_id(traits, traits->thread, pick, thread);
    add_id(traits, traits->process, pick, tables_thread(traits->tables, thread)->process);
}

static double exposure_of(const Feature *feature) {
    if (!feature->n_picks[GROUP_TYPICAL] || !feature->n_picks[GROUP_SLOW])
        return 1;
    return ((double)feature->n_sightings[GROUP_SLOW] / feature->n_picks[GROUP_SLOW]) /
           ((double)feature->n_sightings[GROUP_TYPICAL] / feature->n_picks[GROUP_TYPICAL]);
}

static bool only_few_slow_have(const Evidence *evidence) {
    return evidence->n[GROUP_SLOW] <= FEW_SLOW && evidence->hits[GROUP_SLOW] == evidence->n[GROUP_SLOW] &&
           evidence->hits[GROUP_TYPICAL] == 0 && evidence->n[GROUP_TYPICAL] >= LEAST_TYPICAL;
}

/* Good and Turing's estimate: new values are as likely as those that were seen once. */
static bool new_values_are_rare(const Traits *traits, const Feature *feature, const Level *level) {
    if (!feature->n_picks[GROUP_TYPICAL])
        return level->value.type == VALUE_BOOL || feature->key >> 32 == traits->name;
    double n_seen_once = 0;
    for (unsigned i = 0; i < feature->in_order->len; i++)
        n_seen_once += ((Level *)feature->in_order->pdata[i])->hits[GROUP_TYPICAL] == 1;
    return feature->n_picks[GROUP_TYPICAL] >= LEAST_TYPICAL &&
           n_seen_once * exposure_of(feature) <= MAX_NOVELTY * feature->n_picks[GROUP_TYPICAL];
}

static Trait trait_of(const Traits *traits, const Feature *feature, TraitKind kind,
                      const Evidence *evidence) {
    Trait trait = { kind };
    if (kind != TRAIT_THREAD && kind != TRAIT_PROCESS) {
        trait.span = tables_site(traits->tables, feature->key >> 32)->name;
        trait.key = tables_site(traits->tables, (uint32_t)feature->key)->name;
    }
    for (Group group = 0; group < N_GROUPS; group++)
        trait.rate[group] = evidence->hits[group] / traits->n[group];
    return trait;
}

static double sharpness(const Trait *trait) {
    return trait->rate[GROUP_SLOW] - trait->rate[GROUP_TYPICAL];
}

static int sharpest_first(const void *left, const void *right) {
    return (sharpness(left) < sharpness(right)) - (sharpness(left) > sharpness(right));
}

static void keep_sharpest(GArray *found, unsigned limit) {
    g_array_sort(found, sharpest_first);
    g_array_set_size(found, MIN(found->len, limit));
}

/* The traits borrow their values. */
static void find_values(const Traits *traits, const Feature *feature, GArray *found) {
    Evidence evidence = { { traits->n[0], traits->n[1] }, .exposure = exposure_of(feature) };
    double n_tried = (double)feature->in_order->len * traits->features->len;
    for (unsigned i = 0; i < feature->in_order->len && found->len < MAX_LEVELS / 64; i++) {
        const Level *level = feature->in_order->pdata[i];
        for (Group group = 0; group < N_GROUPS; group++)
            evidence.hits[group] = level->hits[group];
        if (evidence_contrast(&evidence) == 0 ||
            !(evidence_is_significant(&evidence, n_tried) ||
              (only_few_slow_have(&evidence) && new_values_are_rare(traits, feature, level))))
            continue;
        Trait trait = trait_of(traits, feature, feature->kind, &evidence);
        trait.value = level->value;
        g_array_append_val(found, trait);
    }
    keep_sharpest(found, MAX_TRAITS_PER_FEATURE);
}

/* Sequence numbers and timestamps only say when an instance ran. */
static bool counts_up(const Traits *traits, const Feature *feature) {
    g_autofree double *last = g_new0(double, tables_n_threads(traits->tables));
    g_autofree bool *seen = g_new0(bool, tables_n_threads(traits->tables));
    double n_pairs = 0, n_rises = 0;
    for (unsigned i = 0; i < traits->picks->len; i++) {
        uint32_t thread = pick_at(traits, i)->thread;
        double number = feature->ranges[i].max;
        if (isnan(number))
            continue;
        n_pairs += seen[thread];
        n_rises += seen[thread] && number > last[thread];
        seen[thread] = true;
        last[thread] = number;
    }
    return n_pairs > 0 && n_rises >= 0.9 * n_pairs;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Each pick's extreme, negated for TRAIT_AT_MOST so that one search serves both directions. */
static GArray *sorted_extremes(const Traits *traits, const Feature *feature, Group group, TraitKind kind) {
    GArray *numbers = g_array_new(false, false, sizeof(double));
    for (unsigned i = 0; i < traits->picks->len; i++) {
        double number = kind == TRAIT_AT_LEAST ? feature->ranges[i].max : -feature->ranges[i].min;
        if (pick_group(pick_at(traits, i)) == group && !isnan(number))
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

static bool find_range(const Traits *traits, const Feature *feature, TraitKind kind, Trait *ret) {
    g_autoptr(GArray) slow = sorted_extremes(traits, feature, GROUP_SLOW, kind);
    g_autoptr(GArray) typical = sorted_extremes(traits, feature, GROUP_TYPICAL, kind);
    if (typical->len == 0 || slow->len < traits->n[GROUP_SLOW] / 4)
        return false;

    const double *usual = (double *)typical->data;
    Evidence evidence = { { typical->len, slow->len }, .exposure = exposure_of(feature) };
    double threshold = best_threshold((double *)slow->data, usual, &evidence);
    if (isnan(threshold))
        return false;
    double largest = usual[typical->len - 1];
    bool far_out = only_few_slow_have(&evidence) && threshold - largest > largest - usual[0];
    if (!far_out && !evidence_is_significant(&evidence, 2.0 * slow->len * traits->features->len))
        return false;

    double sign = kind == TRAIT_AT_LEAST ? 1 : -1;
    *ret = trait_of(traits, feature, kind, &evidence);
    ret->value = (Value){ VALUE_DOUBLE, .real = sign * threshold };
    ret->typical_median = sign * usual[typical->len / 2];
    return true;
}

/* A range replaces a feature's single values where it tells the groups apart better than the best of them. */
static void find_in_feature(const Traits *traits, const Feature *feature, GArray *found) {
    g_autoptr(GArray) own = g_array_new(false, false, sizeof(Trait));
    find_values(traits, feature, own);

    bool measures = feature->ranges && !counts_up(traits, feature);
    for (TraitKind kind = TRAIT_AT_LEAST; measures && kind <= TRAIT_AT_MOST; kind++) {
        Trait range;
        if (find_range(traits, feature, kind, &range) &&
            (own->len == 0 || sharpness(&range) > sharpness((Trait *)own->data)))
            g_array_append_val(g_array_set_size(own, 0), range);
    }
    for (unsigned i = 0; i < own->len; i++) {
        Trait trait = g_array_index(own, Trait, i);
        trait.value = copy_value(trait.value);
        g_array_append_val(found, trait);
    }
}

void traits_find(const Traits *traits, GArray *found) {
    for (unsigned i = 0; i < traits->features->len; i++)
        find_in_feature(traits, traits->features->pdata[i], found);
    keep_sharpest(found, MAX_TRAITS);
}

void trait_clear(void *trait) {
    clear_value(&((Trait *)trait)->value);
}
