#include "daemon/sink/flight/snapshot_window.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/chunk_replay.h"

static void pin(SnapshotWindow *window, StoredChunk *stored) {
    stored->n_pins++;
    window->n_bytes += stored->size;
    g_ptr_array_add(window->chunks, stored);
}

static void offer(SnapshotWindow *window, StoredChunk *stored) {
    if (stored->info.base_ns <= window->range.to_ns)
        pin(window, stored);
}

void snapshot_windows_offer(Store *store, StoredChunk *stored) {
    for (guint i = 0; i < store->open_windows->len; i++)
        offer(store->open_windows->pdata[i], stored);
}

/*
 * Finds the first chunk of a lane that the range needs. A thread that was silent all through the range
 * still gives one chunk, for its open spans.
 */
static GList *find_first(const StoreLane *lane, const WindowRange *range) {
    GList *first = lane->chunks.tail;
    if (!first || lane->ended_ns < range->from_ns)
        return NULL;
    for (uint64_t n_lead_bytes = 0; first->prev; first = first->prev) {
        const StoredChunk *earlier = first->prev->data;
        n_lead_bytes += earlier->info.max_ns < range->focus_ns ? earlier->size : 0;
        if (earlier->info.max_ns < range->from_ns ||
            (range->max_lead_bytes && n_lead_bytes > range->max_lead_bytes))
            break;
    }
    return first;
}

SnapshotWindow *snapshot_window_open(Store *store, WindowRange range) {
    SnapshotWindow *window = g_new(SnapshotWindow, 1);
    *window = (SnapshotWindow){ store_ref(store), range, g_ptr_array_new() };
    g_autoptr(GHashTable) firsts = g_hash_table_new(NULL, NULL);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->lanes);
    for (StoreLane *lane; g_hash_table_iter_next(&iterator, NULL, (void **)&lane);) {
        GList *first = find_first(lane, &range);
        if (!first)
            continue;
        g_hash_table_insert(firsts, lane, first->data);
        pin(window, first->data);
        for (GList *link = first->next; link; link = link->next)
            offer(window, link->data);
    }
    window->counters = store_counters_before(store, firsts);
    g_ptr_array_add(store->open_windows, window);
    return window;
}

void snapshot_window_close(SnapshotWindow *window, const Tables *tables, int64_t end_ns) {
    g_ptr_array_remove_fast(window->store->open_windows, window);
    window->range.to_ns = MIN(window->range.to_ns, end_ns);
    window->tables = tables_pack(tables);
    window->store->n_rescued_bytes += g_bytes_get_size(window->tables);
}

void snapshot_window_free(SnapshotWindow *window) {
    if (!window)
        return;
    g_ptr_array_remove_fast(window->store->open_windows, window);
    for (guint i = 0; i < window->chunks->len; i++)
        store_unpin(window->store, window->chunks->pdata[i]);
    g_ptr_array_unref(window->chunks);
    g_hash_table_unref(window->counters);
    window->store->n_rescued_bytes -= window->tables ? g_bytes_get_size(window->tables) : 0;
    g_bytes_unref(window->tables);
    store_unref(window->store);
    g_free(window);
}

typedef struct Writing {
    SnapshotWindow *window;
    FileWriter *file;
    Tables *tables;
    GHashTable *shifts; /* by each lane that has been written to: what to add to its sequence numbers */
    const StoreLane *lane;
    GError *error;
} Writing;

static void write_chunk(void *context, Chunk *taken) {
    Writing *writing = context;
    g_autofree Chunk *chunk = taken;
    size_t shift = GPOINTER_TO_SIZE(g_hash_table_lookup(writing->shifts, writing->lane));
    chunk->info.sequence += shift;
    g_hash_table_insert(writing->shifts, (void *)writing->lane, GSIZE_TO_POINTER(shift));
    if (!writing->error)
        file_writer_add_chunk(writing->file, chunk, &writing->error);
}

static void skip_to_window(Writing *writing, Replay *replay) {
    ChunkReader ahead = replay->reader;
    for (Event event;
         chunk_reader_next(&ahead, &event) && ahead.cursor_ns < writing->window->range.from_ns;) {
        if (event.kind == EVENT_NEXT_ARG) /* it goes the way of the event that follows */
            continue;
        replay->reader = ahead;
        chunk_writer_add(&replay->writer, &event);
        counter_states_add_event(writing->window->counters, writing->tables, replay->writer.info.thread,
                                 &event);
    }
    chunk_writer_flush(&replay->writer);
}

static void write_cut(Writing *writing, const Chunk *chunk) {
    const WindowRange *range = &writing->window->range;
    g_autoptr(Replay) replay = replay_new(chunk);
    ChunkWriter *writer = &replay->writer;
    skip_to_window(writing, replay);
    writer->handler = write_chunk;
    writer->context = writing;
    writer->info.sequence = chunk->info.sequence;
    writer->cursor_ns = CLAMP(writer->cursor_ns, range->from_ns, range->to_ns);

    if (writer->depth > 0 && !g_hash_table_contains(writing->shifts, writing->lane))
        chunk_writer_open(writer);
    for (Event event; chunk_reader_next(&replay->reader, &event) && replay->reader.cursor_ns <= range->to_ns;)
        chunk_writer_add(writer, &event);
    chunk_writer_flush(writer);

    /* The chunk may have come out as none or as two, and its successor must follow on. */
    void *shift;
    if (g_hash_table_lookup_extended(writing->shifts, writing->lane, NULL, &shift))
        g_hash_table_insert(
            writing->shifts, (void *)writing->lane,
            GSIZE_TO_POINTER(GPOINTER_TO_SIZE(shift) + writer->info.sequence - chunk->info.sequence - 1));
}

static void write_stored(Writing *writing, const StoredChunk *stored) {
    const WindowRange *range = &writing->window->range;
    g_autofree Chunk *chunk = store_read(writing->window->store, stored);
    writing->lane = stored->lane;
    bool is_inside = stored->info.base_ns >= range->from_ns && stored->info.max_ns <= range->to_ns;
    if (is_inside && stored->size > 0)
        write_chunk(writing, g_steal_pointer(&chunk));
    else
        write_cut(writing, chunk);
}

/* The session's own bases are the levels from before it was cleared, which come before all events. */
static void start_from_bases(const Tables *tables, GHashTable *counters) {
    const GPtrArray *bases = tables_counter_bases(tables);
    for (guint i = 0; i < bases->len; i++) {
        CounterState base = counter_state_of_base(tables, bases->pdata[i]);
        counter_states_merge(counters, &base);
    }
}

static void put_counter_bases(Writing *writing) {
    const SnapshotWindow *window = writing->window;
    start_from_bases(writing->tables, window->counters);
    for (guint i = 0; i < window->chunks->len; i++) {
        const GArray *held = ((const StoredChunk *)window->chunks->pdata[i])->counters;
        for (guint n = 0; held && n < held->len; n++) {
            CounterState *counter =
                g_hash_table_lookup(window->counters, &g_array_index(held, CounterState, n));
            if (counter)
                counter_state_cover(counter, &g_array_index(held, CounterState, n));
        }
    }

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, window->counters);
    for (CounterState *counter; g_hash_table_iter_next(&iterator, (void **)&counter, NULL);) {
        Pb__CounterBase base = counter_state_to_base(counter);
        const Process *process = tables_process(writing->tables, counter->process);
        if (counter->set_ns == INT64_MIN && process->joined_late)
            PB_SET(&base, is_change, true);
        if (process->id != 0 && (!process->has_end_ns || process->end_ns >= window->range.from_ns))
            tables_put_counter_base(writing->tables, &base);
    }
}

/* Returns the time from which the window has all of a thread's spans. */
static int64_t whole_from(const SnapshotWindow *window, uint32_t thread) {
    int64_t ns = window->range.from_ns;
    for (guint i = 0; i < window->chunks->len; i++) {
        const StoredChunk *stored = window->chunks->pdata[i];
        if (stored->info.thread == thread && stored->info.stream == STREAM_CLIENT)
            return stored->info.sequence > 0 ? MAX(ns, MIN(stored->info.base_ns, stored->info.min_ns)) : ns;
    }
    return ns;
}

/*
 * Warns if the start of the span that fired is gone. Otherwise the time of the missing spans would pass
 * for that of the spans around them.
 */
static void warn_if_cause_is_cut(const SnapshotWindow *window, const Notice *cause, Tables *tables) {
    int64_t missing_ns = MIN(whole_from(window, cause->thread), cause->end_ns) - cause->begin_ns;
    if (!cause->has_thread || missing_ns <= 0)
        return;
    g_autofree char *text = g_strdup_printf(
        "the events in the first %s of the span that fired were overwritten, so self times there are too high; raise --keep",
        format_duration(missing_ns).text);
    Notice warning = PB__NOTICE__INIT;
    warning.kind = PB__NOTICE__KIND__WARNING;
    warning.text = text;
    tables_add_notice(tables, &warning);
}

static bool load_tables(const SnapshotWindow *window, const Notice *notice, Tables *tables, GError **error) {
    if (notice)
        tables_add_notice(tables, notice);
    if (!tables_unpack(tables, g_bytes_get_data(window->tables, NULL), g_bytes_get_size(window->tables),
                       error))
        return false;
    if (notice)
        warn_if_cause_is_cut(window, notice, tables);
    tables_forget_outages_before(tables, window->range.from_ns);

    Pb__About about = PB__ABOUT__INIT;
    PB_SET(&about, begin_ns, MAX(window->range.from_ns, tables_about(tables)->begin_ns));
    PB_SET(&about, end_ns, window->range.to_ns);
    tables_put_about(tables, &about);
    return true;
}

static bool write_file(SnapshotWindow *window, const Notice *notice, FileWriter *file, GError **error) {
    g_autoptr(Tables) tables = tables_new();
    g_autoptr(GHashTable) shifts = g_hash_table_new(NULL, NULL);
    Writing writing = { window, file, tables, shifts };
    if (!load_tables(window, notice, tables, error))
        return false;

    g_autoptr(GBytes) rows = tables_pack(tables);
    file_writer_add_tables(file, rows, &writing.error);
    for (guint i = 0; !writing.error && i < window->chunks->len; i++)
        write_stored(&writing, window->chunks->pdata[i]);
    if (writing.error) {
        g_propagate_error(error, writing.error);
        return false;
    }
    put_counter_bases(&writing);
    g_autoptr(GBytes) all = tables_pack(tables);
    return file_writer_finish(file, all, error);
}

bool snapshot_window_write_to(SnapshotWindow *window, const Notice *notice, int fd, bool compress,
                              FileTotals *ret, GError **error) {
    g_autoptr(FileWriter) file = file_writer_new(fd, compress);
    bool written = write_file(window, notice, file, error);
    *ret = file_writer_totals(file);
    return written;
}

bool snapshot_window_save(SnapshotWindow *window, const Notice *notice, const char *path, FileTotals *ret,
                          GError **error) {
    g_autofree char *unfinished = g_strconcat(path, UNFINISHED_SUFFIX, NULL);
    unlink(unfinished);
    g_auto(Descriptor) fd = open(unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(error, errno, "cannot create the file");
    if (snapshot_window_write_to(window, notice, fd, true, ret, error) &&
        (rename(unfinished, path) == 0 || fail_errno(error, errno, "cannot name the file")))
        return true;
    unlink(unfinished);
    *ret = (FileTotals){ 0 };
    return false;
}
