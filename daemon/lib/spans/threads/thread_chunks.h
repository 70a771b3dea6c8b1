/*
 * Feeds whole chunks to a thread's builder. A chunk whose sequence number does not follow the last one's
 * comes after a hole. The builder then makes its stack agree with the spans that the chunk lists as open, so
 * that a hole changes neither the parent nor the length of a span that was kept.
 */
#pragma once

#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/spans/threads/thread_events.h"

/* Each returns false if the chunk is malformed or nests too deeply. */

/* Bridges any hole before the chunk, and readies the reader for its events. */
bool thread_enter_chunk(ThreadBuilder *thread, const Chunk *chunk, ChunkReader *reader);
/* Applies the rest of an entered chunk, for a thread that has only the client's stream. */
bool thread_read_chunk(ThreadBuilder *thread, ChunkReader *reader);
/* Applies only the chunk's counters and async events. */
bool thread_skim_chunk(ThreadBuilder *thread, const Chunk *chunk);

/* Does the part of thread_enter_chunk() that follows the bridging. */
void thread_start_chunk(ThreadBuilder *thread, const ChunkInfo *info, const ChunkReader *reader);
/* Shows a chunk that could not be read as a gap. */
void thread_lose_chunk(ThreadBuilder *thread, const ChunkInfo *info);

/* Call this when the rest of a chunk was skipped, so that the next chunk comes after a hole. */
static inline void thread_note_fault(ThreadBuilder *thread, Stream stream) {
    thread->streams[stream].next_sequence--;
}
