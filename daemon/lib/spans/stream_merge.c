#include "daemon/lib/spans/stream_merge.h"

/* A stream that runs this far ahead of the promises about time stops waiting for the others. */
#define MAX_WAITING_CHUNKS 16

typedef struct Lane {
    GQueue chunks; /* the first is the one being read */
    ChunkReader reader;
    bool entered;
    Event next; /* valid once entered */
    int64_t ns; /* when its next step is due; explicit times do not reorder a stream */
} Lane;

struct StreamMerge {
    Track *track;
    Lane lanes[N_STREAMS];
};

StreamMerge *stream_merge_new(Track *track) {
    StreamMerge *merge = g_new0(StreamMerge, 1);
    merge->track = track;
    for (int stream = 0; stream < N_STREAMS; stream++)
        merge->lanes[stream].ns = INT64_MAX;
    return merge;
}

void stream_merge_free(StreamMerge *merge) {
    for (int stream = 0; merge && stream < N_STREAMS; stream++)
        g_queue_clear_full(&merge->lanes[stream].chunks, g_free);
    g_free(merge);
}

static void await_chunk(Lane *lane) {
    const Chunk *chunk = g_queue_peek_head(&lane->chunks);
    lane->entered = false;
    lane->ns = chunk ? time_clamp(chunk->info.base_ns) : INT64_MAX;
}

static bool step(Track *track, Stream stream, Lane *lane) {
    bool sound = lane->entered ? track_apply(track, stream, &lane->next)
                               : track_enter_chunk(track, g_queue_peek_head(&lane->chunks), &lane->reader);
    if (sound && chunk_reader_next(&lane->reader, &lane->next)) {
        lane->entered = true;
        lane->ns = lane->reader.cursor_ns;
        return true;
    }

    sound = sound && !lane->reader.malformed;
    if (!sound)
        track->streams[stream].next_sequence--; /* so that the next chunk comes after a hole */
    g_free(g_queue_pop_head(&lane->chunks));
    await_chunk(lane);
    return sound;
}

bool stream_merge_release(StreamMerge *merge, int64_t ns) {
    for (bool sound = true;;) {
        Stream earliest = STREAM_CLIENT;
        for (int stream = 1; stream < N_STREAMS; stream++)
            if (merge->lanes[stream].ns < merge->lanes[earliest].ns)
                earliest = stream;
        if (merge->lanes[earliest].ns >= ns)
            return sound;
        sound &= step(merge->track, earliest, &merge->lanes[earliest]);
    }
}

bool stream_merge_add(StreamMerge *merge, const Chunk *chunk) {
    Lane *lane = &merge->lanes[chunk->info.stream];
    g_queue_push_tail(&lane->chunks, g_memdup2(chunk, sizeof(Chunk) + chunk->size));
    if (lane->chunks.length == 1)
        await_chunk(lane);
    return lane->chunks.length <= MAX_WAITING_CHUNKS ||
           stream_merge_release(merge, time_clamp(chunk->info.base_ns) + 1);
}

bool stream_merge_is_empty(const StreamMerge *merge) {
    for (int stream = 0; stream < N_STREAMS; stream++)
        if (merge->lanes[stream].chunks.length > 0)
            return false;
    return true;
}
