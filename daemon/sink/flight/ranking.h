/*
 * A ranking decides who gives up memory next: the holder that has the most. Holders that have ended count as
 * one holder together, so neither a noisy holder nor a crowd of brief ones pushes out a quiet one. The store
 * ranks its processes in this way, and within each process its threads.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* A zeroed holder has nothing, and is in no ranking. */
typedef struct Holder {
    uint64_t cost;
    bool has_ended;
    GSequenceIter *rank;
    GList end_link; /* The link is in Ranking.ended_in_order while its `data` is set. */
} Holder;

typedef struct Ranking {
    uint64_t cost, cost_of_ended;
    GSequence *living, *ended; /* the holders that have something, by cost */
    GQueue ended_in_order;     /* the holders of `ended`, in the order of their ends */
} Ranking;

Ranking ranking_init(void);
void ranking_clear(Ranking *ranking);
/* A holder whose cost is 0 leaves the ranking. */
void ranking_set(Ranking *ranking, Holder *holder, uint64_t cost, bool has_ended);
/* Returns NULL if nobody holds anything. */
Holder *ranking_choose(const Ranking *ranking);
