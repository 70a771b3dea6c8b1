#include "daemon/session/resume_points.h"

#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/chunk_replay.h"

#define RECENT_END_NS (2 * NS_PER_S)

struct ResumePoints {
    GHashTable *threads; /* id -> ResumePoint */
    int64_t end_ns;
};

static void replay(ResumePoint *point, const Chunk *chunk) {
    g_autofree Chunk *after = chunk_after(chunk);
    ChunkReader reader;
    chunk_reader_init(&reader, after, UINT32_MAX, point->open);
    point->cursor_ns = reader.cursor_ns;
    point->depth = after->info.depth;
}

/* A process that has ended stays in the descriptor store until its last chunks are written. */
static bool may_come_back(const ResumePoints *points, const Tables *tables, const ChunkInfo *info) {
    const Thread *thread = tables_thread(tables, info->thread);
    const Process *process = tables_process(tables, thread->process);
    return info->stream == STREAM_CLIENT && thread->id != 0 &&
           (process->ending == PB__PROCESS__ENDING__RUNNING ||
            process->end_ns > points->end_ns - RECENT_END_NS);
}

ResumePoints *resume_points_new_empty(int64_t end_ns) {
    ResumePoints points = { g_hash_table_new_full(NULL, NULL, NULL, g_free), end_ns };
    return g_memdup2(&points, sizeof(points));
}

void resume_points_add(ResumePoints *points, const Tables *tables, const Chunk *last, uint64_t n_events) {
    if (!may_come_back(points, tables, &last->info))
        return;
    ResumePoint *point = g_new0(ResumePoint, 1);
    point->n_events = n_events;
    point->next_sequence = last->info.sequence + 1;
    replay(point, last);
    g_hash_table_insert(points->threads, GUINT_TO_POINTER(last->info.thread), point);
}

ResumePoints *resume_points_new(Capture *capture) {
    const Tables *tables = capture_tables(capture);
    ResumePoints *points = resume_points_new_empty(capture_summary(capture).end_ns);

    /* This goes backwards, so that the first chunk that it meets of each thread is the last. */
    const GArray *entries = capture_chunks(capture);
    for (size_t i = entries->len; i-- > 0;) {
        const ChunkInfo *info = &g_array_index(entries, ChunkEntry, i).info;
        if (!may_come_back(points, tables, info))
            continue;
        ResumePoint *point = g_hash_table_lookup(points->threads, GUINT_TO_POINTER(info->thread));
        if (!point) {
            g_hash_table_insert(points->threads, GUINT_TO_POINTER(info->thread),
                                point = g_new0(ResumePoint, 1));
            point->next_sequence = info->sequence + 1;
            point->cursor_ns = info->base_ns;
            g_autofree Chunk *chunk =
                tables_thread(tables, info->thread)->exited ? NULL : capture_read_chunk(capture, i);
            if (chunk)
                replay(point, chunk);
        }
        point->n_events += info->n_events + info->n_lost;
    }
    return points;
}

void resume_points_free(ResumePoints *points) {
    if (!points)
        return;

    g_hash_table_unref(points->threads);
    g_free(points);
}

ResumePoint *resume_points_take(ResumePoints *points, uint32_t thread) {
    ResumePoint *point = NULL;
    if (!g_hash_table_steal_extended(points->threads, GUINT_TO_POINTER(thread), NULL, (void **)&point)) {
        point = g_new0(ResumePoint, 1);
        point->cursor_ns = points->end_ns;
    }
    return point;
}
