/*
 * The value of each counter of each process, from events that come in time order.
 *
 * An add gives a level only if the level before it is known. That is so after a set or a base, and from the
 * start of a process that was recorded from its start. It stops being so when the process loses events. Until
 * the next set, the sink then gets the sum of all recorded adds, marked as a change.
 */
#pragma once

#include "daemon/lib/spans/held_queue.h"
#include "daemon/lib/spans/name_key.h"

#define N_RECENT_COUNTERS 64

typedef struct ProcessCounter ProcessCounter;

typedef struct Counters {
    const Tables *tables;
    SpanSink *sink;
    GHashTable *all;                           /* ProcessCounter, as a set */
    GHashTable *gaps;                          /* ProcessGaps, by process */
    ProcessCounter *recent[N_RECENT_COUNTERS]; /* This cache by name spares most look-ups. */
} Counters;

void counters_init(Counters *counters, const Tables *tables, SpanSink *sink);
void counters_clear(Counters *counters);
size_t counters_size(const Counters *counters);

/* Both add the counter if it is new. It stays at its address until counters_finish(). */
ProcessCounter *counters_find(Counters *counters, uint32_t process, uint32_t site);
ProcessCounter *counters_start(Counters *counters, const Pb__CounterBase *base);

/* An add with no thread stands for the counter's base. */
void counters_apply(Counters *counters, const Held *held);
/* Events of the process are missing from now until `end_ns`. */
void counters_note_gap(Counters *counters, uint32_t process, int64_t end_ns);
void counters_forget_process(Counters *counters, uint32_t process);
void counters_finish(Counters *counters);
