/* Puts the streams of one thread in time order: chunks wait here until no earlier event can come. */
#pragma once

#include "daemon/lib/spans/span_stack.h"

typedef struct StreamMerge StreamMerge;

StreamMerge *stream_merge_new(SpanStack *stack);
void stream_merge_free(StreamMerge *merge);

/* Both return false if a chunk that they reached is malformed. The first copies the chunk. */
bool stream_merge_add(StreamMerge *merge, const Chunk *chunk);
/* Applies the events before `ns` to the stack. */
bool stream_merge_release(StreamMerge *merge, int64_t ns);
bool stream_merge_is_empty(const StreamMerge *merge);
