#include "daemon/lib/analysis/explain/correlations.h"

#include <math.h>

#include "daemon/lib/analysis/explain/evidence.h"

#define MAX_TRAITS_PER_FEATURE 3
#define MAX_TRAITS 8
#define SEQUENCE_RISES 0.9 /* the part of its steps that go up, from which a number is taken to count up */

/* Too few slow instances for a test need a value that the typical ones make very unlikely. */
#define FEW_SLOW 4
#define LEAST_TYPICAL 20
#define MAX_NOVELTY 0.01 /* the chance that one more typical instance would bring a new value */

/* One feature, in one tier against the typical picks. */
typedef struct Inquiry {
    const Features *features;
    const Feature *feature;
    Tier tier;
    bool on_the_span; /* rather than on a descendant */
} Inquiry;

static double exposure_of(const Inquiry *inquiry) {
    const Feature *feature = inquiry->feature;
    if (!feature->n_picks[TIER_TYPICAL] || !feature->n_picks[inquiry->tier])
        return 1;
    return ((double)feature->n_sightings[inquiry->tier] / feature->n_picks[inquiry->tier]) /
           ((double)feature->n_sightings[TIER_TYPICAL] / feature->n_picks[TIER_TYPICAL]);
}

static bool only_few_slow_have(const Evidence *evidence) {
    return evidence->n[GROUP_SLOW] <= FEW_SLOW && evidence->hits[GROUP_SLOW] == evidence->n[GROUP_SLOW] &&
           evidence->hits[GROUP_TYPICAL] == 0 && evidence->n[GROUP_TYPICAL] >= LEAST_TYPICAL;
}

/* Good and Turing's estimate: new values are as likely as those that were seen once. */
static bool new_values_are_rare(const Inquiry *inquiry, const Level *level) {
    const Feature *feature = inquiry->feature;
    if (!feature->n_picks[TIER_TYPICAL])
        return level->value.type == VALUE_BOOL || inquiry->on_the_span;
    double n_seen_once = 0;
    for (unsigned i = 0; i < feature->levels->len; i++)
        n_seen_once += ((Level *)feature->levels->pdata[i])->hits[TIER_TYPICAL] == 1;
    return feature->n_picks[TIER_TYPICAL] >= LEAST_TYPICAL &&
           n_seen_once * exposure_of(inquiry) <= MAX_NOVELTY * feature->n_picks[TIER_TYPICAL];
}

static Trait trait_of(const Inquiry *inquiry, TraitKind kind, const Evidence *evidence) {
    const Features *features = inquiry->features;
    Trait trait = { kind, .n_peak = inquiry->tier == TIER_PEAK ? features->n_picks[TIER_PEAK] : 0 };
    if (kind != TRAIT_THREAD && kind != TRAIT_PROCESS) {
        trait.span = tables_site(features->tables, inquiry->feature->key >> 32)->name;
        trait.key = tables_site(features->tables, (uint32_t)inquiry->feature->key)->name;
    }
    trait.rate[GROUP_TYPICAL] = evidence->hits[GROUP_TYPICAL] / features->n_picks[TIER_TYPICAL];
    trait.rate[GROUP_SLOW] = evidence->hits[GROUP_SLOW] / features->n_picks[inquiry->tier];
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
static void find_values(const Inquiry *inquiry, GArray *found) {
    const GPtrArray *levels = inquiry->feature->levels;
    const uint32_t *n_picks = inquiry->features->n_picks;
    Evidence evidence = { { n_picks[TIER_TYPICAL], n_picks[inquiry->tier] },
                          .exposure = exposure_of(inquiry) };
    for (unsigned i = 0; i < levels->len; i++) {
        const Level *level = levels->pdata[i];
        evidence.hits[GROUP_TYPICAL] = level->hits[TIER_TYPICAL];
        evidence.hits[GROUP_SLOW] = level->hits[inquiry->tier];
        if (evidence_contrast(&evidence) == 0 ||
            !(evidence_is_significant(&evidence, (double)levels->len * inquiry->features->all->len) ||
              (only_few_slow_have(&evidence) && new_values_are_rare(inquiry, level))))
            continue;
        Trait trait = trait_of(inquiry, inquiry->feature->kind, &evidence);
        trait.value = level->value;
        g_array_append_val(found, trait);
    }
    keep_sharpest(found, MAX_TRAITS_PER_FEATURE);
}

/* Sequence numbers and timestamps only say when an instance ran. */
static bool counts_up(const Features *features, const Feature *feature) {
    g_autofree const Range **last = g_new0(const Range *, tables_n_threads(features->tables));
    double n_steps = 0, n_rises = 0;
    for (unsigned i = 0; i < features->picks->len; i++) {
        uint32_t thread = g_array_index(features->picks, Pick, i).thread;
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

/* Each pick's extreme, negated for TRAIT_AT_MOST so that one search serves both directions. */
static GArray *sorted_extremes(const Inquiry *inquiry, Tier tier, TraitKind kind) {
    const Range *ranges = inquiry->feature->ranges;
    GArray *numbers = g_array_new(false, false, sizeof(double));
    for (unsigned i = 0; i < inquiry->features->picks->len; i++) {
        double number = kind == TRAIT_AT_LEAST ? ranges[i].max : -ranges[i].min;
        if (features_in_tier(inquiry->features, i, tier) && !isnan(number))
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

static bool find_range(const Inquiry *inquiry, TraitKind kind, Trait *ret) {
    g_autoptr(GArray) slow = sorted_extremes(inquiry, inquiry->tier, kind);
    g_autoptr(GArray) typical = sorted_extremes(inquiry, TIER_TYPICAL, kind);
    if (typical->len == 0 || slow->len < inquiry->features->n_picks[inquiry->tier] / 4)
        return false;

    const double *usual = (double *)typical->data;
    Evidence evidence = { { typical->len, slow->len }, .exposure = exposure_of(inquiry) };
    double threshold = best_threshold((double *)slow->data, usual, &evidence);
    if (isnan(threshold))
        return false;
    double largest = usual[typical->len - 1];
    bool far_out = only_few_slow_have(&evidence) && threshold - largest > largest - usual[0];
    if (!far_out && !evidence_is_significant(&evidence, 2.0 * slow->len * inquiry->features->all->len))
        return false;

    double sign = kind == TRAIT_AT_LEAST ? 1 : -1;
    *ret = trait_of(inquiry, kind, &evidence);
    ret->value = (Value){ VALUE_DOUBLE, .real = sign * threshold };
    ret->typical_median = sign * usual[typical->len / 2];
    return true;
}

/* A range replaces a feature's single values where it tells the groups apart better than the best of them. */
static bool inquire(const Inquiry *inquiry, GArray *found) {
    g_autoptr(GArray) own = g_array_new(false, false, sizeof(Trait));
    find_values(inquiry, own);

    bool measures = inquiry->feature->ranges && !counts_up(inquiry->features, inquiry->feature);
    for (TraitKind kind = TRAIT_AT_LEAST; measures && kind <= TRAIT_AT_MOST; kind++) {
        Trait range;
        if (find_range(inquiry, kind, &range) &&
            (own->len == 0 || sharpness(&range) > sharpness((Trait *)own->data)))
            g_array_append_val(g_array_set_size(own, 0), range);
    }
    for (unsigned i = 0; i < own->len; i++) {
        Trait trait = g_array_index(own, Trait, i);
        trait.value = value_copy(trait.value);
        g_array_append_val(found, trait);
    }
    return own->len > 0;
}

void traits_find(const Features *features, uint32_t name, GArray *found) {
    for (unsigned i = 0; i < features->all->len; i++) {
        const Feature *feature = features->all->pdata[i];
        Inquiry inquiry = { features, feature, TIER_SLOW, feature->key >> 32 == name };
        if (inquire(&inquiry, found) || features->n_picks[TIER_PEAK] == 0)
            continue;
        inquiry.tier = TIER_PEAK;
        inquire(&inquiry, found);
    }
    keep_sharpest(found, MAX_TRAITS);
}

void trait_clear(void *trait) {
    value_clear(&((Trait *)trait)->value);
}
