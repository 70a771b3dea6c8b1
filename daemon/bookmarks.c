#include "daemon/bookmarks.h"

#include "daemon/capture/chunk_reader.h"
#include "daemon/capture/chunk_writer.h"

struct Bookmarks {
    GHashTable *processes; /* identity -> id */
    GHashTable *threads;   /* id -> Bookmark */
    int64_t end_ns;
};

static void discard_chunk(G_GNUC_UNUSED void *context, Chunk *chunk) {
    g_free(chunk);
}

/* Feeds the chunk to a writer, which is what knows how events move the stack. */
static void replay(Bookmark *bookmark, const Chunk *chunk) {
    g_autofree ChunkWriter *writer = g_new(ChunkWriter, 1);
    chunk_writer_init(writer, 0, STREAM_CLIENT, discard_chunk, NULL);
    writer->depth = chunk->info.depth;

    ChunkReader reader;
    if (!chunk_reader_init(&reader, chunk, UINT32_MAX, writer->open))
        return;
    for (Event event; chunk_reader_next(&reader, &event);)
        chunk_writer_add(writer, &event);
    bookmark->cursor_ns = reader.cursor_ns;
    bookmark->depth = writer->depth;
    memcpy(bookmark->open, writer->open, MIN(writer->depth, CHUNK_MAX_FRAMES) * sizeof(OpenSpan));
    chunk_writer_clear(writer);
}

static bool may_be_alive(const Tables *tables, const ChunkInfo *info) {
    const Thread *thread = tables_thread(tables, info->thread);
    return info->stream == STREAM_CLIENT && thread->id != 0 &&
           tables_process(tables, thread->process)->ending == PB__PROCESS__ENDING__RUNNING;
}

Bookmarks *bookmarks_new(Capture *capture) {
    Bookmarks *bookmarks = g_new(Bookmarks, 1);
    *bookmarks = (Bookmarks){ g_hash_table_new(NULL, NULL), g_hash_table_new_full(NULL, NULL, NULL, g_free),
                              capture_summary(capture).end_ns };
    const Tables *tables = capture_tables(capture);
    for (uint32_t id = 1; id < tables_n_processes(tables); id++)
        g_hash_table_insert(bookmarks->processes, GSIZE_TO_POINTER(tables_process(tables, id)->identity),
                            GUINT_TO_POINTER(id));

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
