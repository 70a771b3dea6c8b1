#include "daemon/lib/analysis/explain/population.h"

#include <math.h>

#include "daemon/lib/base/limit.h"

#define N_LONGEST 2048
#define MAX_SAMPLE 16384
#define MAX_SAMPLED_SLOW 1024
#define MIN_TYPICAL 3
#define MAX_TYPICAL 2048
#define CHEAP_SPANS 250000 /* looking into this many takes no time to speak of */

/* A slow instance exceeds the median by what the spread suggests, but within these parts of the median. */
#define LEAST_EXCESS 0.05
#define AMPLE_EXCESS 0.25
#define LEAST_EXCESS_NS 100 /* below this, reading the clock is the cause */

static Pick *pick_at(const GArray *picks, size_t index) {
    return &g_array_index(picks, Pick, index);
}

void population_init(Population *population) {
    *population = (Population){
        .longest = g_array_new(false, false, sizeof(Pick)),
        .sample = g_array_new(false, false, sizeof(Pick)),
        .triggered = g_array_new(false, false, sizeof(Pick)),
        .entry_ns = -1,
    };
}

void population_clear(Population *population) {
    g_array_unref(population->longest);
    g_array_unref(population->sample);
    g_array_unref(population->triggered);
}

static int longest_first(const void *left, const void *right) {
    const Pick *a = left, *b = right;
    if (pick_length(a) != pick_length(b))
        return pick_length(a) > pick_length(b) ? -1 : 1;
    return (lot_of(a->ordinal) < lot_of(b->ordinal)) - (lot_of(a->ordinal) > lot_of(b->ordinal));
}

static void trim_longest(Population *population) {
    g_array_sort(population->longest, longest_first);
    if (population->longest->len < N_LONGEST)
        return;
    g_array_set_size(population->longest, N_LONGEST);
    const Pick *last = pick_at(population->longest, N_LONGEST - 1);
    population->entry_ns = pick_length(last);
    population->entry_lot = lot_of(last->ordinal);
}

static void halve_sample(Population *population) {
    GArray *sample = population->sample;
    population->sample_shift++;
    unsigned n_kept = 0;
    for (unsigned i = 0; i < sample->len; i++)
        if (population_samples(population, lot_of(pick_at(sample, i)->ordinal)))
            *pick_at(sample, n_kept++) = *pick_at(sample, i);
    g_array_set_size(sample, n_kept);
}

void population_add(Population *population, const Pick *pick) {
    if (pick->triggered && population->triggered->len < limits.notices)
        g_array_append_vals(population->triggered, pick, 1);
    if (pick->unfinished)
        return;

    population->count++;
    uint64_t lot = lot_of(pick->ordinal);
    if (population_ranks(population, pick_length(pick), lot) &&
        g_array_append_vals(population->longest, pick, 1)->len == 2 * N_LONGEST)
        trim_longest(population);
    if (population_samples(population, lot) &&
        g_array_append_vals(population->sample, pick, 1)->len == MAX_SAMPLE)
        halve_sample(population);
}

/* The nearest rank, in a sample that is sorted longest first. */
static size_t rank_of(const GArray *sample, double part) {
    return sample->len - (size_t)ceil(part * sample->len);
}

static double quantile(const GArray *sample, double part) {
    return (double)pick_length(pick_at(sample, rank_of(sample, part)));
}

/* The length from which an instance is slow: Tukey's far fence, kept within reason of the median. */
static double slow_from(const GArray *sample) {
    double median = quantile(sample, 0.5), upper = quantile(sample, 0.75);
    double fence = upper + 3 * (upper - quantile(sample, 0.25));
    double excess = CLAMP(fence - median, LEAST_EXCESS * median, AMPLE_EXCESS * median);
    return median + MAX(excess, LEAST_EXCESS_NS);
}

static void add_pick(Selection *selection, const Pick *instance, bool slow, double weight) {
    Pick pick = *instance;
    pick.slow = slow;
    pick.weight = (float)weight;
    g_array_append_val(selection->picks, pick);
}

/* Adds at most `limit` of sample[first, end), evenly spread, that together weigh `weight`. */
static void add_spread(Selection *selection, const GArray *sample, size_t first, size_t end, size_t limit,
                       bool slow, double weight) {
    size_t n = MIN(end - first, limit);
    for (size_t i = 0; i < n; i++) {
        const Pick *pick = pick_at(sample, first + (2 * i + 1) * (end - first) / (2 * n));
        if (!pick->triggered)
            add_pick(selection, pick, slow, weight / (double)n);
    }
}

/*
 * What fired a trigger is what the user asks about. Returns the length that other instances need to join it,
 * so that the mere jitter in the rest of the slowest percent does not water it down.
 */
static double add_triggered(Selection *selection, const GArray *triggered) {
    double median = (double)selection->overview.median_ns, shortest = INFINITY;
    for (unsigned i = 0; i < triggered->len; i++) {
        double length = (double)pick_length(pick_at(triggered, i));
        if (length < median + MAX(LEAST_EXCESS * median, LEAST_EXCESS_NS))
            continue;
        add_pick(selection, pick_at(triggered, i), true, 1);
        selection->triggered = true;
        shortest = MIN(shortest, length);
    }
    return selection->triggered ? (median + shortest) / 2 : 0;
}

static void add_slow(Selection *selection, const Population *population, uint64_t n_wanted, double from_ns) {
    const GArray *longest = population->longest, *sample = population->sample;
    for (unsigned i = 0; i < longest->len; i++) {
        if (i == n_wanted || (double)pick_length(pick_at(longest, i)) < from_ns)
            return;
        if (!pick_at(longest, i)->triggered)
            add_pick(selection, pick_at(longest, i), true, 1);
    }

    /* The sample stands in for the slow ones beyond the longest. */
    double weight = (double)population->count / sample->len;
    size_t first = 0;
    while (first < sample->len &&
           longest_first(pick_at(sample, first), pick_at(longest, longest->len - 1)) <= 0)
        first++;
    size_t end = first;
    double n_left = (double)(n_wanted - longest->len);
    while (end < sample->len && (double)(end - first) * weight < n_left &&
           (double)pick_length(pick_at(sample, end)) >= from_ns)
        end++;
    selection->overview.estimated = end > first;
    add_spread(selection, sample, first, end, MAX_SAMPLED_SLOW, true,
               MIN((double)(end - first) * weight, n_left));
}

static void add_typical(Selection *selection, const Population *population, double below_ns) {
    const GArray *sample = population->sample;
    size_t first = rank_of(sample, 0.75), end = rank_of(sample, 0.25) + 1;
    while (first < end && (double)pick_length(pick_at(sample, first)) >= below_ns)
        first++;
    /* A span that is looked into costs several that are passed by. */
    uint64_t spans_each = MAX(population->n_spans / population->count, 1);
    uint64_t n_affordable = MAX(population->count / 32, CHEAP_SPANS / spans_each);
    add_spread(selection, sample, first, end, CLAMP(n_affordable, MIN_TYPICAL, MAX_TYPICAL), false, 1);
}

static void sum_up(Selection *selection) {
    double weight[N_GROUPS] = { 0 }, sum_ns[N_GROUPS] = { 0 };
    for (unsigned i = 0; i < selection->picks->len; i++) {
        const Pick *pick = pick_at(selection->picks, i);
        weight[pick_group(pick)] += pick->weight;
        sum_ns[pick_group(pick)] += pick->weight * (double)pick_length(pick);
    }
    if (weight[GROUP_SLOW] == 0 || weight[GROUP_TYPICAL] == 0) {
        g_array_set_size(selection->picks, 0);
        selection->triggered = false;
        return;
    }
    selection->overview.n_slow = llround(weight[GROUP_SLOW]);
    for (Group group = 0; group < N_GROUPS; group++)
        selection->overview.mean_ns[group] = sum_ns[group] / weight[group];
}

static int by_ordinal(const void *left, const void *right) {
    const Pick *a = left, *b = right;
    return (a->ordinal > b->ordinal) - (a->ordinal < b->ordinal);
}

Selection population_select(Population *population, double slowest_percent) {
    Selection selection = { g_array_new(false, false, sizeof(Pick)), { .n_instances = population->count } };
    GArray *sample = population->sample;
    if (sample->len == 0)
        return selection;

    trim_longest(population);
    g_array_sort(sample, longest_first);
    selection.overview.median_ns = pick_length(pick_at(sample, rank_of(sample, 0.5)));
    selection.overview.max_ns = pick_length(pick_at(population->longest, 0));
    selection.regular =
        quantile(sample, 0.75) - quantile(sample, 0.25) <= AMPLE_EXCESS * quantile(sample, 0.5);

    double triggered_from_ns = add_triggered(&selection, population->triggered);
    uint64_t n_wanted = MAX((uint64_t)((double)population->count * slowest_percent / 100), 1);
    add_slow(&selection, population, n_wanted, MAX(slow_from(sample), triggered_from_ns));

    double shortest_slow_ns = slow_from(sample);
    for (unsigned i = 0; i < selection.picks->len; i++)
        shortest_slow_ns = MIN(shortest_slow_ns, (double)pick_length(pick_at(selection.picks, i)));
    add_typical(&selection, population, shortest_slow_ns);
    sum_up(&selection);
    g_array_sort(selection.picks, by_ordinal);
    return selection;
}

void selection_clear(Selection *selection) {
    g_clear_pointer(&selection->picks, g_array_unref);
}
