/*
 * One thread's part of the span builder: its stack of open spans, and what each event does to it.
 *
 * A level is allocated the first time that its depth is reached and then reused, so a Span never moves and
 * opening one sets few fields. Whatever else a span uses marks its level as `special`, to be reset at its
 * end.
 */
#pragma once

#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/spans/process_events.h"

/* What all the stacks of a builder share. */
typedef struct StackContext {
    const Tables *tables;
    SpanSink *sink;
    ProcessEvents *process_events;
    ArgPool pool;
    size_t n_levels;
    int64_t wanted_from_ns;
} StackContext;

typedef struct Level {
    struct Level *outer, *inner;
    bool special;
    bool ended; /* it waits for a span of another stream that it does not enclose */
    uint8_t stream;
    Span span;
    ArgList args;
} Level;

typedef struct StreamState {
    bool started;
    bool loss_shown; /* the hole before the next chunk already has its gap */
    uint64_t next_sequence;
    int64_t last_ns;
} StreamState;

typedef struct SpanStack {
    StackContext *context;
    uint32_t thread;
    Level *top; /* the root when no span is open */
    int64_t last_ns;
    StreamState streams[N_STREAMS];

    ArgList next_args;
    bool next_time_unknown;

    bool watched; /* by the scheduler's stream */
    ThreadState state;
    int64_t state_since_ns, charged_until_ns;

    Level root;
} SpanStack;

void span_stack_init(SpanStack *stack, StackContext *context, uint32_t thread);
void span_stack_clear(SpanStack *stack);

/* Each returns false if the input is malformed or nests too deeply. */

/* Readies the reader. After a hole, makes the stack agree with the spans that the chunk lists as open. */
bool span_stack_enter_chunk(SpanStack *stack, const Chunk *chunk, ChunkReader *reader);
bool span_stack_apply(SpanStack *stack, Stream stream, const Event *event);
/* The same for a whole chunk of a thread that has no other stream. */
bool span_stack_add_chunk(SpanStack *stack, const Chunk *chunk);
/* Only counters and async events. */
bool span_stack_skim_chunk(SpanStack *stack, const Chunk *chunk);

void span_stack_lose_chunk(SpanStack *stack, const ChunkInfo *info);
/* Ends the open spans, flagged, at `ns` or the last event, whichever is later. */
void span_stack_end(SpanStack *stack, int64_t ns);
