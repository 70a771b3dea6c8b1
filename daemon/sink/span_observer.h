/*
 * Turns a session's chunks into the span stream as they are drained, for an observer in the daemon. Each
 * observer has a watcher of its own, and with it the `user` field of its spans. Its calls come from inside a
 * drain, so it must not drain, flush or stop anything there.
 */
#pragma once

#include "daemon/daemon.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/spans/builder.h"
#include "daemon/sink/flight/prefilter.h"

/* How long one thread's counters and async spans wait for earlier ones of another thread. */
#define WATERMARK_LAG_NS (50 * NS_PER_MS)

typedef struct Watcher {
    Session *session;
    SpanSink *sink;
    Builder *builder;
    GHashTable
        *threads;      /* those that the builder has met -> how many more chunks it has had than they made */
    int64_t latest_ns; /* of the chunks that it was given */
    Charge charge;     /* for the builder */
    bool chunk_has_explicit_times;
    /* If set, says before each chunk what the observer needs, and most of the rest is left out. */
    Interests (*get_interests)(SpanSink *sink);
} Watcher;

/* The session must have its tables, and the watcher be freed before they are. */
Watcher *watcher_new(Session *session, SpanSink *sink);
void watcher_free(Watcher *watcher);
/* Shows it the open spans of threads that have been silent since it was made. Call it after a flush. */
void watcher_meet_silent_threads(Watcher *watcher);

void watchers_add_chunk(Session *session, const Chunk *chunk);
/* Releases the counters, async spans and merged streams from before `ns`. Returns whether any are left. */
bool watchers_advance(Session *session, int64_t ns);
void watchers_end_thread(Session *session, uint32_t thread);
/* Its id is about to be used again. */
void watchers_forget_process(Session *session, uint32_t process);
