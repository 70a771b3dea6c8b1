/*
 * The levels of one process's counters, followed so that they outlast a clear of the session. Only levels
 * that are certain are handed on. After the clear, readers show any other counter as a change.
 */
#pragma once

#include "daemon/lib/capture/chunk.h"
#include "daemon/lib/capture/tables.h"

/* A zeroed struct knows no counter. */
typedef struct CounterLevels {
    GHashTable *counters;  /* CounterState, or NULL */
    bool has_start;        /* The process has been followed from its start, when all levels were 0. */
    int64_t lost_until_ns; /* Events were lost up to this time, or it is 0. */
} CounterLevels;

void counter_levels_take_chunk(CounterLevels *levels, const Tables *tables, const Chunk *chunk);
/* Drops the counters whose sites a sweep has removed. */
void counter_levels_forget_ids(CounterLevels *levels, const Tables *tables);
void counter_levels_clear(CounterLevels *levels);

/* Returns the certain levels, as the sites and counter bases of new tables. */
Tables *counter_levels_save(const CounterLevels *levels, const Tables *tables);
/* Starts from saved levels, and makes them the counter bases of the process in the session's tables. */
void counter_levels_restore(CounterLevels *levels, const Tables *saved, Tables *tables, uint32_t process);
