/* Finds the spans that are open within or after a chunk, by feeding it to a writer, which knows how events
 * move them. */
#pragma once

#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/capture/chunk_writer.h"

typedef struct Replay {
    ChunkReader reader;
    ChunkWriter writer; /* discards its chunks until it is given another handler */
} Replay;

/* The replay stands at the chunk's start. The chunk must outlive it. */
Replay *replay_new(const Chunk *chunk);
void replay_free(Replay *replay);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Replay, replay_free)

/* Returns a chunk with no events that lists the writer's open spans.
 * It has the last chunk's sequence number. */
Chunk *chunk_of_open_spans(const ChunkWriter *writer);
/* Does the same for the spans that are open at the end of a chunk. */
Chunk *chunk_after(const Chunk *chunk);
