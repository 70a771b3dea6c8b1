#include "daemon/lib/spans/stream_merge.h"

/* A stream that runs this far ahead of the promises about time stops waiting for the others. */
#define MAX_WAITING_CHUNKS 16

typedef struct StreamCursor {
    GQueue chunks; /* the first is the one being read */
    ChunkReader reader;
    bool entered;
    Event next; /* valid once entered */
    int64_t ns; /* when its next step is due; explicit times do not reorder a stream */
} StreamCursor;

struct StreamMerge {
    SpanStack *stack;
    StreamCursor cursors[N_STREAMS];
};

StreamMerge *stream_merge_new(SpanStack *stack) {
    StreamMerge *merge = g_new0(StreamMerge, 1);
    merge->stack = stack;
    for (int stream = 0; stream < N_STREAMS; stream++)
        merge->cursors[stream].ns = INT64_MAX;
    return merge;
}

void stream_merge_free(StreamMerge *merge) {
    for (int stream = 0; merge && stream < N_STREAMS; stream++)
        g_queue_clear_full(&merge->cursors[stream].chunks, g_free);
    g_free(merge);
}

static void await_chunk(StreamCursor *cursor) {
    const Chunk *chunk = g_queue_peek_head(&cursor->chunks);
    cursor->entered = false;
    cursor->ns = chunk ? time_clamp(chunk->info.base_ns) : INT64_MAX;
}

static bool step(SpanStack *stack, Stream stream, StreamCursor *cursor) {
    bool sound = cursor->entered
                     ? span_stack_apply(stack, stream, &cursor->next)
                     : span_stack_enter_chunk(stack, g_queue_peek_head(&cursor->chunks), &cursor->reader);
    if (sound && chunk_reader_next(&cursor->reader, &cursor->next)) {
        cursor->entered = true;
        cursor->ns = cursor->reader.cursor_ns;
        return true;
    }

    sound = sound && !cursor->reader.malformed;
    if (!sound)
        stack->streams[stream].next_sequence--; /* so that the next chunk comes after a hole */
    g_free(g_queue_pop_head(&cursor->chunks));
    await_chunk(cursor);
    return sound;
}

bool stream_merge_release(StreamMerge *merge, int64_t ns) {
    for (bool sound = true;;) {
        Stream earliest = STREAM_CLIENT;
        for (int stream = 1; stream < N_STREAMS; stream++)
            if (merge->cursors[stream].ns < merge->cursors[earliest].ns)
                earliest = stream;
        if (merge->cursors[earliest].ns >= ns)
            return sound;
        sound &= step(merge->stack, earliest, &merge->cursors[earliest]);
    }
}

bool stream_merge_add(StreamMerge *merge, const Chunk *chunk) {
    StreamCursor *cursor = &merge->cursors[chunk->info.stream];
    g_queue_push_tail(&cursor->chunks, g_memdup2(chunk, sizeof(Chunk) + chunk->size));
    if (cursor->chunks.length == 1)
        await_chunk(cursor);
    return cursor->chunks.length <= MAX_WAITING_CHUNKS ||
           stream_merge_release(merge, time_clamp(chunk->info.base_ns) + 1);
}

bool stream_merge_is_empty(const StreamMerge *merge) {
    for (int stream = 0; stream < N_STREAMS; stream++)
        if (merge->cursors[stream].chunks.length > 0)
            return false;
    return true;
}
