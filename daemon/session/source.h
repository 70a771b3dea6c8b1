/*
 * A source is an input of a session, such as the rings of its processes or a set of perf events. It claims
 * rows for its processes and threads, interns sites, and adds chunks and warnings, all through the session's
 * channel. It reads in its own time, and never inside a call from a sink.
 *
 * To add a source, embed a Source in its state, fill in a SourceOps, and call session_add_source().
 */
#pragma once

#include "daemon/lib/capture/chunk_writer.h"
#include "daemon/runtime/runtime.h"

typedef struct SourceOps SourceOps;

typedef struct Source {
    const SourceOps *ops;
} Source;

typedef void WriterVisitor(void *context, const ChunkWriter *writer);

/* An operation that takes a latch holds a reference to it until its work is done. */
struct SourceOps {
    /* Optional. Finds out about the processes that have started, been renamed or ended by now. */
    void (*discover)(Source *source, Latch *latch);
    /* Reads all that has been written by now. */
    void (*sync)(Source *source, Latch *latch);
    /* Optional. Reads before it returns, so that the source has claimed the rows of all present processes. */
    void (*read_now)(Source *source);
    /* Adds the chunks that are still open. It reads nothing. */
    void (*flush)(Source *source);
    /* Optional. Visits the writer of each thread whose spans the source follows. */
    void (*open_spans)(Source *source, WriterVisitor *visit, void *context);
    /* Events from now on are kept, or dropped. A source starts by dropping them. */
    void (*set_recording)(Source *source, bool is_recording);
    /* The session is being cleared. The source forgets every id, and starts again by dropping events. */
    void (*reset)(Source *source);
    /* These two are optional, and surround the end of a sweep as those of SinkOps do. The source has been
     * flushed. */
    void (*mark_ids)(Source *source);
    void (*forget_ids)(Source *source);
    /* Flushes the source, releases its rows and frees it. */
    void (*close)(Source *source);
};
