#include "daemon/session/resume_points.h"

#include "daemon/lib/capture/chunk_replay.h"

struct Bookmarks {
    GHashTable *processes; /* identity -> id */
    GHashTable *threads;   /* id -> Bookmark */
    int64_t end_ns;
};

static void replay(Bookmark *bookmark, const Chunk *chunk) {
    g_autofree Chunk *after = chunk_after(chunk);
    ChunkReader reader;
    chunk_reader_init(&reader, after, UINT32_MAX, bookmark->open);
    bookmark->cursor_ns = reader.cursor_ns;
    bookmark->depth = after->info.depth;
}

static bool may_be_alive(const Tables *tables, const ChunkInfo *info) {
    const Thread *thread = tables_thread(tables, info->thread);
    return info->stream == STREAM_CLIENT && thread->id != 0 &&
           tables_process(tables, thread->process)->ending == PB__PROCESS__ENDING__RUNNING;
}

Bookmarks *bookmarks_new_empty(const Tables *tables, int64_t end_ns) {
    Bookmarks *bookmarks = g_new(Bookmarks, 1);
    *bookmarks =
        (Bookmarks){ g_hash_table_new(NULL, NULL), g_hash_table_new_full(NULL, NULL, NULL, g_free), end_ns };
    for (uint32_t id = 1; id < tables_n_processes(tables); id++)
        g_hash_table_insert(bookmarks->processes, GSIZE_TO_POINTER(tables_process(tables, id)->identity),
                            GUINT_TO_POINTER(id));

    return bookmarks;
}

void bookmarks_add(Bookmarks *bookmarks, const Tables *tables, const Chunk *last, uint64_t n_events) {
    if (!may_be_alive(tables, &last->info))
        return;
    Bookmark *bookmark = g_new0(Bookmark, 1);
    bookmark->n_events = n_events;
    bookmark->next_sequence = last->info.sequence + 1;
    replay(bookmark, last);
    g_hash_table_insert(bookmarks->threads, GUINT_TO_POINTER(last->info.thread), bookmark);
}

Bookmarks *bookmarks_new(Capture *capture) {
    const Tables *tables = capture_tables(capture);
    Bookmarks *bookmarks = bookmarks_new_empty(tables, capture_summary(capture).end_ns);

    /* Backwards, so that the first chunk met of each thread is its last. */
    const GArray *entries = capture_chunks(capture);
    for (size_t i = entries->len; i-- > 0;) {
        const ChunkInfo *info = &g_array_index(entries, ChunkEntry, i).info;
        if (!may_be_alive(tables, info))
            continue;
        Bookmark *bookmark = g_hash_table_lookup(bookmarks->threads, GUINT_TO_POINTER(info->thread));
        if (!bookmark) {
            g_hash_table_insert(bookmarks->threads, GUINT_TO_POINTER(info->thread),
                                bookmark = g_new0(Bookmark, 1));
            bookmark->next_sequence = info->sequence + 1;
            bookmark->cursor_ns = info->base_ns;
            g_autofree Chunk *chunk =
                tables_thread(tables, info->thread)->exited ? NULL : capture_read_chunk(capture, i);
            if (chunk)
                replay(bookmark, chunk);
        }
        bookmark->n_events += info->n_events + info->n_lost;
    }
    return bookmarks;
}

void bookmarks_free(Bookmarks *bookmarks) {
    if (!bookmarks)
        return;
    g_hash_table_unref(bookmarks->processes);
    g_hash_table_unref(bookmarks->threads);
    g_free(bookmarks);
}

uint32_t bookmarks_process(const Bookmarks *bookmarks, uint64_t identity) {
    return GPOINTER_TO_UINT(g_hash_table_lookup(bookmarks->processes, GSIZE_TO_POINTER(identity)));
}

Bookmark *bookmarks_take(Bookmarks *bookmarks, uint32_t thread) {
    Bookmark *bookmark = NULL;
    if (!g_hash_table_steal_extended(bookmarks->threads, GUINT_TO_POINTER(thread), NULL,
                                     (void **)&bookmark)) {
        bookmark = g_new0(Bookmark, 1);
        bookmark->cursor_ns = bookmarks->end_ns;
    }
    return bookmark;
}
