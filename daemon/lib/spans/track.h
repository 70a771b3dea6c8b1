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

/* What all the tracks of a builder share. */
typedef struct TrackContext {
    const Tables *tables;
    SpanSink *sink;
    ProcessEvents *process_events;
    ArgPool pool;
    size_t n_levels;
    int64_t wanted_from_ns;
} TrackContext;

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

typedef struct Track {
    TrackContext *context;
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
} Track;

void track_init(Track *track, TrackContext *context, uint32_t thread);
void track_clear(Track *track);

/* Each returns false if the input is malformed or nests too deeply. */

/* Readies the reader. After a hole, makes the stack agree with the spans that the chunk lists as open. */
bool track_enter_chunk(Track *track, const Chunk *chunk, ChunkReader *reader);
bool track_apply(Track *track, Stream stream, const Event *event);
/* The same for a whole chunk of a thread that has no other stream. */
bool track_add_chunk(Track *track, const Chunk *chunk);
/* Only counters and async events. */
bool track_skim_chunk(Track *track, const Chunk *chunk);

void track_lose_chunk(Track *track, const ChunkInfo *info);
/* Ends the open spans, flagged, at `ns` or the last event, whichever is later. */
void track_end(Track *track, int64_t ns);
