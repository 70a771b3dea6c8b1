/* Puts the streams of one thread in time order. Their chunks wait here until no earlier event can come. */
#pragma once

#include "daemon/lib/spans/threads/thread_chunks.h"

typedef struct StreamMerge StreamMerge;

StreamMerge *stream_merge_new(ThreadBuilder *thread);
void stream_merge_free(StreamMerge *merge);

/* Copies the chunk. This and the next function return false if they reach a malformed chunk. */
bool stream_merge_add(StreamMerge *merge, const Chunk *chunk);
/* Applies the events before `ns` to the thread. */
bool stream_merge_release(StreamMerge *merge, int64_t ns);
bool stream_merge_is_empty(const StreamMerge *merge);
