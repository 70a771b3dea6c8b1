#include "daemon/sink/flight/snapshot_window.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/chunk_replay.h"

static void pin(Excerpt *excerpt, Record *record) {
    record->n_pins++;
    excerpt->n_bytes += record->size;
    g_ptr_array_add(excerpt->records, record);
}

void excerpt_offer(Excerpt *excerpt, Record *record) {
    if (record->info.base_ns <= excerpt->window.to_ns)
        pin(excerpt, record);
}

/* A thread that was silent all through the window still gives one record, for its open spans. */
static GList *find_first(const Lane *lane, const Extent *window) {
    GList *first = lane->records.tail;
    if (!first || lane->ended_ns < window->from_ns)
        return NULL;
    for (uint64_t n_lead_bytes = 0; first->prev; first = first->prev) {
        const Record *earlier = first->prev->data;
        n_lead_bytes += earlier->info.max_ns < window->focus_ns ? earlier->size : 0;
        if (earlier->info.max_ns < window->from_ns ||
            (window->max_lead_bytes && n_lead_bytes > window->max_lead_bytes))
            break;
    }
    return first;
}

Excerpt *excerpt_open(Store *store, Extent window) {
    Excerpt *excerpt = g_new(Excerpt, 1);
    *excerpt = (Excerpt){ store_ref(store), window, g_ptr_array_new() };
    g_autoptr(GHashTable) firsts = g_hash_table_new(NULL, NULL);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->lanes);
    for (Lane *lane; g_hash_table_iter_next(&iterator, NULL, (void **)&lane);) {
        GList *first = find_first(lane, &window);
        if (!first)
            continue;
        g_hash_table_insert(firsts, lane, first->data);
        pin(excerpt, first->data);
        for (GList *link = first->next; link; link = link->next)
            excerpt_offer(excerpt, link->data);
    }
    excerpt->carries = store_counters_before(store, firsts);
    g_ptr_array_add(store->excerpts, excerpt);
    return excerpt;
}

void excerpt_close(Excerpt *excerpt, const Tables *tables, int64_t end_ns) {
    g_ptr_array_remove_fast(excerpt->store->excerpts, excerpt);
    excerpt->window.to_ns = MIN(excerpt->window.to_ns, end_ns);
    excerpt->tables = tables_pack(tables);
    excerpt->store->n_rescued_bytes += g_bytes_get_size(excerpt->tables);
}

void excerpt_free(Excerpt *excerpt) {
    if (!excerpt)
        return;
    g_ptr_array_remove_fast(excerpt->store->excerpts, excerpt);
    for (guint i = 0; i < excerpt->records->len; i++)
        store_unpin(excerpt->store, excerpt->records->pdata[i]);
    g_ptr_array_unref(excerpt->records);
    g_hash_table_unref(excerpt->carries);
    excerpt->store->n_rescued_bytes -= excerpt->tables ? g_bytes_get_size(excerpt->tables) : 0;
    g_bytes_unref(excerpt->tables);
    store_unref(excerpt->store);
    g_free(excerpt);
}

typedef struct Writing {
    Excerpt *excerpt;
    FileWriter *file;
    Tables *tables;
    GHashTable *shifts; /* by each lane that has been written to: what to add to its sequence numbers */
    const Lane *lane;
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
         chunk_reader_next(&ahead, &event) && ahead.cursor_ns < writing->excerpt->window.from_ns;) {
        if (event.kind == EVENT_NEXT_ARG) /* it goes the way of the event that follows */
            continue;
        replay->reader = ahead;
        chunk_writer_add(&replay->writer, &event);
        carries_add_event(writing->excerpt->carries, writing->tables, replay->writer.info.thread, &event);
    }
    chunk_writer_flush(&replay->writer);
}

static void write_cut(Writing *writing, const Chunk *chunk) {
    const Extent *window = &writing->excerpt->window;
    g_autoptr(Replay) replay = replay_new(chunk);
    ChunkWriter *writer = &replay->writer;
    skip_to_window(writing, replay);
    writer->handler = write_chunk;
    writer->context = writing;
    writer->info.sequence = chunk->info.sequence;
    writer->cursor_ns = CLAMP(writer->cursor_ns, window->from_ns, window->to_ns);

    if (writer->depth > 0 && !g_hash_table_contains(writing->shifts, writing->lane))
        chunk_writer_open(writer);
    for (Event event;
         chunk_reader_next(&replay->reader, &event) && replay->reader.cursor_ns <= window->to_ns;)
        chunk_writer_add(writer, &event);
    chunk_writer_flush(writer);

    /* The chunk may have come out as none or as two, and its successor must follow on. */
    void *shift;
    if (g_hash_table_lookup_extended(writing->shifts, writing->lane, NULL, &shift))
        g_hash_table_insert(
            writing->shifts, (void *)writing->lane,
            GSIZE_TO_POINTER(GPOINTER_TO_SIZE(shift) + writer->info.sequence - chunk->info.sequence - 1));
}

static void write_record(Writing *writing, const Record *record) {
    const Extent *window = &writing->excerpt->window;
    g_autofree Chunk *chunk = store_read(writing->excerpt->store, record);
    writing->lane = record->lane;
    bool is_inside = record->info.base_ns >= window->from_ns && record->info.max_ns <= window->to_ns;
    if (is_inside && record->size > 0)
        write_chunk(writing, g_steal_pointer(&chunk));
    else
        write_cut(writing, chunk);
}

static void put_counter_bases(Writing *writing) {
    const Excerpt *excerpt = writing->excerpt;
    for (guint i = 0; i < excerpt->records->len; i++) {
        const GArray *held = ((const Record *)excerpt->records->pdata[i])->carries;
        for (guint n = 0; held && n < held->len; n++) {
            Carry *carry = g_hash_table_lookup(excerpt->carries, &g_array_index(held, Carry, n));
            if (carry)
                carry_cover(carry, &g_array_index(held, Carry, n));
        }
    }

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, excerpt->carries);
    for (Carry *carry; g_hash_table_iter_next(&iterator, (void **)&carry, NULL);) {
        Pb__CounterBase base = carry_to_base(carry);
        const Process *process = tables_process(writing->tables, carry->process);
        if (process->id != 0 && (!process->has_end_ns || process->end_ns >= excerpt->window.from_ns))
            tables_put_counter_base(writing->tables, &base);
    }
}

/* The time from which the excerpt has all of a thread's spans. */
static int64_t whole_from(const Excerpt *excerpt, uint32_t thread) {
    int64_t ns = excerpt->window.from_ns;
    for (guint i = 0; i < excerpt->records->len; i++) {
        const Record *record = excerpt->records->pdata[i];
        if (record->info.thread == thread && record->info.stream == STREAM_CLIENT)
            return record->info.sequence > 0 ? MAX(ns, MIN(record->info.base_ns, record->info.min_ns)) : ns;
    }
    return ns;
}

/* Otherwise the time of the missing spans would pass for that of the spans around them. */
static void warn_if_cause_is_cut(const Excerpt *excerpt, const Notice *cause, Tables *tables) {
    int64_t missing_ns = MIN(whole_from(excerpt, cause->thread), cause->end_ns) - cause->begin_ns;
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

static bool load_tables(const Excerpt *excerpt, const Notice *notice, Tables *tables, GError **error) {
    if (notice)
        tables_add_notice(tables, notice);
    if (!tables_unpack(tables, g_bytes_get_data(excerpt->tables, NULL), g_bytes_get_size(excerpt->tables),
                       error))
        return false;
    if (notice)
        warn_if_cause_is_cut(excerpt, notice, tables);
    tables_forget_outages_before(tables, excerpt->window.from_ns);

    Pb__About about = PB__ABOUT__INIT;
    PB_SET(&about, begin_ns, MAX(excerpt->window.from_ns, tables_about(tables)->begin_ns));
    PB_SET(&about, end_ns, excerpt->window.to_ns);
    tables_put_about(tables, &about);
    return true;
}

static bool write_file(Excerpt *excerpt, const Notice *notice, FileWriter *file, GError **error) {
    g_autoptr(Tables) tables = tables_new();
    g_autoptr(GHashTable) shifts = g_hash_table_new(NULL, NULL);
    Writing writing = { excerpt, file, tables, shifts };
    if (!load_tables(excerpt, notice, tables, error))
        return false;

    g_autoptr(GBytes) rows = tables_pack(tables);
    file_writer_add_tables(file, rows, &writing.error);
    for (guint i = 0; !writing.error && i < excerpt->records->len; i++)
        write_record(&writing, excerpt->records->pdata[i]);
    if (writing.error) {
        g_propagate_error(error, writing.error);
        return false;
    }
    put_counter_bases(&writing);
    g_autoptr(GBytes) all = tables_pack(tables);
    return file_writer_finish(file, all, error);
}

bool excerpt_write_to(Excerpt *excerpt, const Notice *notice, int fd, bool compress, FileTotals *ret,
                      GError **error) {
    g_autoptr(FileWriter) file = file_writer_new(fd, compress);
    bool written = write_file(excerpt, notice, file, error);
    *ret = file_writer_totals(file);
    return written;
}

bool excerpt_save(Excerpt *excerpt, const Notice *notice, const char *path, FileTotals *ret, GError **error) {
    g_autofree char *unfinished = g_strconcat(path, UNFINISHED_SUFFIX, NULL);
    unlink(unfinished);
    g_auto(Descriptor) fd = open(unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(error, errno, "cannot create the file");
    if (excerpt_write_to(excerpt, notice, fd, true, ret, error) &&
        (rename(unfinished, path) == 0 || fail_errno(error, errno, "cannot name the file")))
        return true;
    unlink(unfinished);
    *ret = (FileTotals){ 0 };
    return false;
}
