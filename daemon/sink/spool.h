/*
 * A session's way out: a bounded queue, and a thread that writes it to a .traced file or to a follower's
 * pipe. The drain thread never waits for it. A chunk that finds the queue full is dropped, and its events are
 * counted in a gap at the start of that thread's next chunk.
 */
#pragma once

#include "daemon/lib/capture/file_writer.h"
#include "daemon/runtime/loop.h"

typedef struct Spool Spool;

typedef struct SpoolTarget {
    const char *path;    /* a file to create; or NULL, and then: */
    int fd;              /* the spool takes ownership */
    bool is_follower;    /* the descriptor is a pipe for LiveItems */
    uid_t sender;        /* of that pipe */
    FileWriter *resumed; /* if not NULL, the writer of that descriptor, also taken */
} SpoolTarget;

/* `error` is NULL unless writing has failed; `size` covers the whole frames written. */
typedef void SpoolCallback(void *context, uint64_t size, const GError *error);

/* `on_failure` runs on the loop, once, if a write fails before spool_close(). */
Spool *spool_new(Loop *loop, SpoolTarget target, SpoolCallback *on_failure, void *context, GError **error);
/*
 * Writes what is queued, finishes a file with `all_tables`, and frees the spool; then calls `done`.
 * With no tables it drops the queue instead, and does not wait even for a reader that never reads.
 */
void spool_close(Spool *spool, GBytes *all_tables, SpoolCallback *done, void *context);

/* Until `done` is called, has a spool that is closing drop its queue after all. */
void spool_abandon(Spool *spool);

void spool_add_tables(Spool *spool, GBytes *packed);
/* Takes ownership. Returns false if the chunk was dropped. */
bool spool_add_chunk(Spool *spool, Chunk *chunk);
bool spool_is_congested(const Spool *spool);
/* Has all that is queued written now, and then calls `done`, which may be NULL. */
void spool_flush(Spool *spool, int64_t watermark_ns, SpoolCallback *done, void *context);
