/*
 * Counters and async spans belong to a process, and any of its threads may touch them. Their events are held
 * until no earlier one can come, then applied in time order.
 */
#pragma once

#include "daemon/lib/spans/arg_list.h"

/* All sites of one name are one counter, or one family of async spans. The owner is a process or a thread. */
typedef struct NameKey {
    uint32_t owner, name;
    uint64_t id;
} NameKey;

guint name_key_hash(const void *pointer);
gboolean name_key_equal(const void *a, const void *b);

typedef struct ProcessEvents ProcessEvents;

ProcessEvents *process_events_new(const Tables *tables, SpanSink *sink, ArgPool *pool, uint64_t *next_order);
void process_events_free(ProcessEvents *events);
/* Returns the bytes of the open spans, counters and held events. */
size_t process_events_size(const ProcessEvents *events);

void process_events_start_counters(ProcessEvents *events, int64_t ns);
void process_events_start_counter(ProcessEvents *events, const Pb__CounterBase *base, int64_t ns);
void process_events_forget_process(ProcessEvents *events, uint32_t process);
void process_events_hold_counter(ProcessEvents *events, uint32_t thread, const Event *event);
/* Takes over what `args` holds. */
void process_events_hold_async(ProcessEvents *events, uint32_t thread, const Event *event, ArgList *args,
                               bool time_unknown);
/* Applies the events before `ns`. */
void process_events_release(ProcessEvents *events, int64_t ns);
/* Applies every event, forgets the counters, and ends the open spans at `ns` or when their process ended. */
void process_events_finish(ProcessEvents *events, int64_t ns);
void process_events_visit_open(ProcessEvents *events, void (*visit)(void *context, Span *span),
                               void *context);

/* Returns the kinds of event, as bits, that matter to this sink beyond their own thread and chunk. */
static inline uint32_t process_event_kinds(const SpanSink *sink) {
    if (sink->by_thread)
        return 0;
    return (sink->counter ? COUNTER_KINDS : 0) | (sink->begin || sink->end ? ASYNC_KINDS : 0);
}
