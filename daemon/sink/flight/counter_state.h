/* What counters carry over from events that are no longer held. */
#pragma once

#include "daemon/lib/capture/chunk.h"
#include "daemon/lib/capture/tables.h"

/* Sums up some of one counter's events. Threads lose their chunks in any order, so these merge in any order.
 */
typedef struct Carry {
    uint32_t process, site; /* the site that stands for the name */
    Value set, added;       /* the latest set, and the adds that follow it */
    int64_t set_ns;         /* INT64_MIN if there is none */
    int64_t first_add_ns;   /* INT64_MAX if there is none */
    int64_t last_ns;
} Carry;

/* A set of Carry, one for each counter. */
GHashTable *carries_new(void);
void carries_merge(GHashTable *carries, const Carry *carry);
/* Passes over events of other kinds. */
void carries_add_event(GHashTable *carries, const Tables *tables, uint32_t thread, const Event *event);
/* An array of Carry, or NULL if the chunk has no counters. */
GArray *carries_of_chunk(const Tables *tables, const Chunk *chunk);

void carry_merge(Carry *into, const Carry *from);
/* Takes in a set that is still held, if readers would pass over it for being older than the base. */
void carry_cover(Carry *carry, const Carry *held);
Pb__CounterBase carry_to_base(const Carry *carry);
