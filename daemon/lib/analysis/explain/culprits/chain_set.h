/*
 * A set of wait chains, which stands for time: each chain for an equal part of its cohort's mean. What the
 * slow chains have beyond the typical chains is the set's extra time. The functions here narrow a set down to
 * the chains that have something in common at one hop, and that hold most of that extra time.
 */
#pragma once

#include "daemon/lib/analysis/explain/culprits/wait_chain.h"

typedef struct ChainSet {
    const Tables *tables;
    GPtrArray *chains; /* WaitChain, not owned */
    double each_ns[N_GROUPS];
} ChainSet;

/* Returns an empty set whose chains stand for as much time as those of `model`. */
ChainSet *chain_set_new(const ChainSet *model);
void chain_set_free(ChainSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChainSet, chain_set_free)

double chain_set_time(const ChainSet *set, Group group);
static inline double chain_set_extra(const ChainSet *set) {
    return chain_set_time(set, GROUP_SLOW) - chain_set_time(set, GROUP_TYPICAL);
}

/* Returns the same number for chains that are alike at the hop, or 0 to leave a chain out. */
typedef uint64_t ChainKey(const Tables *tables, const WaitChain *chain, unsigned hop);

/* Returns a set for each key that has extra time, the largest first. Chains that end before the hop are left
 * out. */
GPtrArray *chain_set_split(const ChainSet *set, unsigned hop, ChainKey *key);
/* Returns the first of those sets, or NULL. */
ChainSet *chain_set_largest(const ChainSet *set, unsigned hop, ChainKey *key);

/*
 * Only some chains have a stack. This returns those, standing for all of the set's time, or NULL if they show
 * no extra time. Where no typical chain has a stack, the typical time is taken to have been spent as the slow
 * time was.
 */
ChainSet *chain_set_with_stacks(const ChainSet *set, unsigned hop, double *ret_typical_share);

/* The function that holds much of a set's extra time. */
typedef struct HotFunction {
    uint32_t stack;  /* It leads to the function, and on to any library code that is as hot. */
    uint32_t branch; /* the first function on the way that the typical chains lack, or 0 */
} HotFunction;

/* Moves the chains that pass through the innermost such function to a new set.
 * Returns NULL if there is none. */
ChainSet *chain_set_take_hot(ChainSet *set, unsigned hop, HotFunction *ret);
