/* Finds the spans that are open within or after a chunk, by feeding it to a writer, which knows how events
 * move them. */
#pragma once

#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/capture/chunk_writer.h"

typedef struct Replay {
    ChunkReader reader;
    ChunkWriter writer; /* discards its chunks until it is given another handler */
} Replay;

/* At the chunk's start. The chunk must outlive it. */
Replay *replay_new(const Chunk *chunk);
void replay_free(Replay *replay);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Replay, replay_free)

/* A chunk with no events that lists the spans open in the writer, and stands in for the last that it made. */
Chunk *chunk_of_open_spans(const ChunkWriter *writer);
/* The same for the end of a chunk. */
Chunk *chunk_after(const Chunk *chunk);
