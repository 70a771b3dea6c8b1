/* What each event of a thread does to the thread's stack of spans, and what the sink is told about it. */
#pragma once

#include "daemon/lib/spans/threads/scheduling.h"

typedef struct StreamState {
    bool started;
    bool loss_shown; /* The sink has already been given the gap for the hole before the next chunk. */
    uint64_t next_sequence;
    int64_t last_ns;
} StreamState;

#define MAX_OPEN_TRACKS 8

/* A span that the thread has begun on a named track. It takes the thread's arguments while `under` is
 * innermost. */
typedef struct OpenTrack {
    uint32_t track;
    uint64_t under; /* the Span.order of the thread's innermost span at that time, or 0 */
} OpenTrack;

/* One thread's part of the span builder. */
typedef struct ThreadBuilder {
    SpanStack stack;
    Scheduling scheduling;
    int64_t last_ns;
    StreamState streams[N_STREAMS];
    ArgList next_args; /* These wait for the next mark or async event. */
    bool next_time_unknown;
    uint32_t n_open_tracks;
    OpenTrack open_tracks[MAX_OPEN_TRACKS];
} ThreadBuilder;

void thread_builder_init(ThreadBuilder *thread, StackContext *context, uint32_t id);
void thread_builder_clear(ThreadBuilder *thread);

/* Each returns false if the event is malformed or nests too deeply. */
bool thread_apply(ThreadBuilder *thread, Stream stream, const Event *event);
/* Applies only what matters to counters and async spans. */
bool thread_apply_to_process(ThreadBuilder *thread, const Event *event);
/* Opens a span, or a task's run, that began before the events that are at hand. */
bool thread_reopen(ThreadBuilder *thread, Stream stream, const OpenSpan *span, uint32_t flags);

void thread_add_arg(ThreadBuilder *thread, Level *level, uint32_t key, Value value);
void thread_show_gap(ThreadBuilder *thread, Stream stream, int64_t ns, int64_t end_ns, uint64_t n_lost);
/* Ends the open spans, flagged, at `ns` or at the last event, whichever is later. */
void thread_end(ThreadBuilder *thread, int64_t ns);
