/*
 * Any number of instances in fixed memory: the longest ones exactly, and a uniform sample of all. From these
 * it picks the slow and the typical ones that the second walk looks into.
 */
#pragma once

#include "daemon/lib/analysis/explain/instance.h"

typedef struct Population {
    uint64_t count;
    uint64_t n_spans;                     /* in all instances, themselves included */
    GArray *longest, *sample, *triggered; /* Pick */
    /* What it takes to join the longest, and the sample. */
    int64_t entry_ns;
    uint64_t entry_lot;
    unsigned sample_shift;
} Population;

void population_init(Population *population);
void population_clear(Population *population);

/* A fixed scramble. It samples and breaks ties without falling into step with a periodic workload. */
static inline uint64_t lot_of(uint64_t ordinal) {
    uint64_t mixed = ordinal * UINT64_C(0x9e3779b97f4a7c15);
    return (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

static inline bool population_samples(const Population *population, uint64_t lot) {
    return lot <= UINT64_MAX >> population->sample_shift;
}

static inline bool population_ranks(const Population *population, int64_t length_ns, uint64_t lot) {
    return length_ns > population->entry_ns ||
           (length_ns == population->entry_ns && lot > population->entry_lot);
}

/* An instance that is not wanted, nor triggered, need only be counted. */
static inline bool population_wants(const Population *population, int64_t length_ns, uint64_t ordinal) {
    uint64_t lot = lot_of(ordinal);
    return population_samples(population, lot) || population_ranks(population, length_ns, lot);
}

void population_add(Population *population, const Pick *pick);

typedef struct Selection {
    GArray *picks; /* Pick, by ordinal; empty when there is no tail */
    Overview overview;
    bool triggered; /* one of the slow picks is */
    bool regular;   /* the middle half lies close together */
} Selection;

Selection population_select(Population *population, double slowest_percent);
void selection_clear(Selection *selection);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Selection, selection_clear)
