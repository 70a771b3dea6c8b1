/*
 * A counter's level depends on events that a session may no longer hold. A CounterState keeps their
 * effect.
 */
#pragma once

#include "daemon/lib/capture/chunk.h"
#include "daemon/lib/capture/tables.h"

/*
 * Sums up some of one counter's events. Threads lose their chunks in any order, so these states can be
 * merged in any order.
 */
typedef struct CounterState {
    uint32_t process, site; /* the site that stands for the name */
    Value set, added;       /* the latest set, and the adds that follow it */
    int64_t set_ns;         /* INT64_MIN if there is none */
    int64_t first_add_ns;   /* INT64_MAX if there is none */
    int64_t last_ns;
} CounterState;

/* Returns an empty set of CounterState, which holds one state for each counter. */
GHashTable *counter_states_new(void);
void counter_states_merge(GHashTable *counters, const CounterState *counter);
/* Passes over events of other kinds. */
void counter_states_add_event(GHashTable *counters, const Tables *tables, uint32_t thread,
                              const Event *event);
/* Returns an array of CounterState, or NULL if the chunk has no counters. */
GArray *counter_states_of_chunk(const Tables *tables, const Chunk *chunk);

void counter_state_merge(CounterState *into, const CounterState *from);
/*
 * Takes in a set event that is still held, if readers would pass over it for being older than the base.
 */
void counter_state_cover(CounterState *counter, const CounterState *held);
Pb__CounterBase counter_state_to_base(const CounterState *counter);
/* A base acts as a set. */
CounterState counter_state_of_base(const Tables *tables, const Pb__CounterBase *base);
