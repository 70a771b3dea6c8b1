/*
 * Turns the sorted items into chunks, one thread and stream at a time. A span's end is known when it begins,
 * so the stack holds the ends that are still to be written, and each item first writes those that it has
 * passed. A span that outlasts the span it begins in cannot be that span's child. It becomes an async span,
 * which has no parent, so that both keep their lengths and no share exceeds the whole.
 */
#include "daemon/lib/capture/chunk_writer.h"
#include "daemon/lib/import/writer/state.h"

typedef struct PendingEnd {
    int64_t ns;        /* INT64_MAX if the span lasts to the end of its stream */
    uint64_t position; /* of its ITEM_END, which orders it among items of the same time; 0 if it has none */
    bool explicit_time, is_unknown, has_args;
} PendingEnd;

typedef struct Nesting {
    ImportWriter *import;
    FileWriter *file;
    GError *error;
    uint64_t position;
    const Record *next_end; /* from the import's `ends` */
    GArray *stack;          /* PendingEnd; it only grows, and `depth` entries are in use */
    guint depth;
    GArray *flows;        /* uint64_t: those that the next span receives */
    GHashTable *end_keys; /* scratch space for write_args() */
    ChunkWriter writer;
} Nesting;

static void write_chunk(void *context, Chunk *chunk) {
    Nesting *nesting = context;
    if (!nesting->error)
        file_writer_add_chunk(nesting->file, chunk, &nesting->error);
    chunk_free(chunk);
}

/* `later` are the arguments of a span's end. Each replaces the begin's of the same key. */
static void write_args(Nesting *nesting, EventKind kind, PackedArgs args, PackedArgs later) {
    if (args.at == args.end && later.at == later.end)
        return;
    Event event = { kind };
    bool has_both = args.at < args.end && later.at < later.end;
    for (PackedArgs keys = later; has_both && args_unpack(&keys.at, keys.end, &event.site, &event.value);)
        g_hash_table_add(nesting->end_keys, GUINT_TO_POINTER(event.site));

    while (args.at < args.end && args_unpack(&args.at, args.end, &event.site, &event.value))
        if (!has_both || !g_hash_table_contains(nesting->end_keys, GUINT_TO_POINTER(event.site)))
            chunk_writer_add(&nesting->writer, &event);
    while (later.at < later.end && args_unpack(&later.at, later.end, &event.site, &event.value))
        chunk_writer_add(&nesting->writer, &event);
    if (has_both)
        g_hash_table_remove_all(nesting->end_keys);
}

static PendingEnd *innermost(const Nesting *nesting) {
    return nesting->depth > 0 ? &g_array_index(nesting->stack, PendingEnd, nesting->depth - 1) : NULL;
}

static inline void write_ends_until(Nesting *nesting, uint64_t position, int64_t ns) {
    for (const PendingEnd *end; (end = innermost(nesting)); nesting->depth--) {
        if (end->position ? end->position > position : end->ns > ns)
            return;
        chunk_writer_add(&nesting->writer,
                         &(Event){ end->is_unknown ? EVENT_ABANDON : EVENT_END, end->explicit_time,
                                   .ns = end->ns == INT64_MAX ? nesting->writer.cursor_ns : end->ns,
                                   .count = 1 });
    }
}

static void write_as_async(Nesting *nesting, const Item *item, int64_t end_ns, PackedArgs args,
                           PackedArgs later) {
    import_count(nesting->import, "spans that overlap another without nesting, kept on extra lanes",
                 NO_OFFSET);
    uint64_t id = ++nesting->import->n_async_spans;
    write_args(nesting, EVENT_NEXT_ARG, args, later);
    chunk_writer_add(&nesting->writer, &(Event){ EVENT_ASYNC_BEGIN, false, item->site, item->ns, id });
    chunk_writer_add(&nesting->writer, &(Event){ EVENT_ASYNC_END, true, item->site, end_ns, id });
}

static inline void write_span(Nesting *nesting, const Item *item, PendingEnd end, PackedArgs args,
                              PackedArgs later) {
    if (nesting->depth >= CHUNK_MAX_DEPTH)
        return import_count(nesting->import, "spans nested over a million deep, skipped", NO_OFFSET);
    bool is_trusted = item->kind == ITEM_BEGIN && nesting->import->trusts_places;
    if (!is_trusted && innermost(nesting) && end.ns > innermost(nesting)->ns)
        return write_as_async(nesting, item, end.ns, args, later);

    if (++nesting->depth > nesting->stack->len)
        g_array_set_size(nesting->stack, nesting->depth);
    end.has_args = args.at < args.end || later.at < later.end;
    *innermost(nesting) = end;
    EventKind kind = item->kind == ITEM_BEGIN && item->unknown_time ? EVENT_BEGIN_UNKNOWN : EVENT_BEGIN;
    chunk_writer_add(&nesting->writer, &(Event){ kind, item->explicit_time, item->site, item->ns });
    write_args(nesting, EVENT_ARG, args, later);

    for (guint i = 0; i < nesting->flows->len; i++)
        chunk_writer_add(&nesting->writer, &(Event){ EVENT_FLOW_IN, .ns = item->ns,
                                                     .id = g_array_index(nesting->flows, uint64_t, i) });
    if (nesting->flows->len > 0)
        g_array_set_size(nesting->flows, 0);
}

static void write_begin(Nesting *nesting, const Item *item, PackedArgs args) {
    const Record *record = nesting->next_end;
    if (!record || record->key.group != nesting->position) {
        /* A span with no end is known to have lasted no longer than its parent. */
        PendingEnd end = innermost(nesting) ? *innermost(nesting) : (PendingEnd){ INT64_MAX };
        end.is_unknown = true;
        return write_span(nesting, item, end, args, (PackedArgs){ 0 });
    }

    Item end;
    PackedArgs later = get_item(record, &end);
    write_span(nesting, item, (PendingEnd){ end.ns, end.number, end.explicit_time, end.unknown_time }, args,
               later);
    nesting->next_end = sorter_next(nesting->import->ends);
}

/* This undoes item_of_event(). */
static void unpack_fields(Event *event, PackedArgs args) {
    Value count = { 0 };
    args_unpack(&args.at, args.end, &event->stack, &event->value);
    args_unpack(&args.at, args.end, &(uint32_t){ 0 }, &count);
    event->track = event->stack;
    event->count = count.natural;
}

static void write_event(Nesting *nesting, const Item *item, PackedArgs args) {
    Event event = { item->event, item->explicit_time, item->site, item->ns, item->number };
    bool is_async = event.kind == EVENT_ASYNC_BEGIN || event.kind == EVENT_ASYNC_END;
    if (is_async || event.kind == EVENT_MARK)
        write_args(nesting, EVENT_NEXT_ARG, args, (PackedArgs){ 0 });
    else
        unpack_fields(&event, args);
    if (is_async && item->unknown_time)
        chunk_writer_add(&nesting->writer, &(Event){ EVENT_NEXT_UNKNOWN });
    chunk_writer_add(&nesting->writer, &event);
}

static void write_item(Nesting *nesting, const Item *item, PackedArgs args) {
    /* A moment at the very end of a whole span still lies in that span. */
    write_ends_until(nesting, nesting->position, item->ns - (item->kind > ITEM_COMPLETE));
    if (item->is_fallback && nesting->import->drops_fallbacks)
        return;
    if (item->kind == ITEM_BEGIN)
        write_begin(nesting, item, args);
    else if (item->kind == ITEM_COMPLETE)
        write_span(nesting, item, (PendingEnd){ (int64_t)item->number, .is_unknown = item->unknown_time },
                   args, (PackedArgs){ 0 });
    else if (item->kind == ITEM_EVENT)
        write_event(nesting, item, args);
    else if (item->kind == ITEM_FLOW_TO_NEXT)
        g_array_append_val(nesting->flows, item->number);
    else if (item->kind == ITEM_SPAN_ARGS && !(innermost(nesting) && innermost(nesting)->has_args))
        write_args(nesting, EVENT_ARG, args, (PackedArgs){ 0 });
}

static void start_stream(Nesting *nesting, uint64_t group) {
    uint32_t thread = group / N_STREAMS;
    chunk_writer_init(&nesting->writer, thread, group % N_STREAMS, write_chunk, nesting);
    /* Otherwise an explicit time at the start would become the cursor,
     * and earlier times would look explicit. */
    nesting->writer.cursor_ns = thread_table_by_id(nesting->import->threads, thread)->min_ns;
}

static void finish_stream(Nesting *nesting) {
    write_ends_until(nesting, UINT64_MAX, INT64_MAX);
    for (guint i = 0; i < nesting->flows->len; i++)
        import_count(nesting->import, STRAY_FLOW, NO_OFFSET);
    g_array_set_size(nesting->flows, 0);
    chunk_writer_flush(&nesting->writer);
}

bool import_nest(ImportWriter *import, FileWriter *file, GError **error) {
    g_autoptr(GArray) stack = g_array_new(false, false, sizeof(PendingEnd));
    g_autoptr(GArray) flows = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GHashTable) end_keys = g_hash_table_new(NULL, NULL);
    Nesting nesting = { import,         file,           .next_end = sorter_next(import->ends),
                        .stack = stack, .flows = flows, .end_keys = end_keys };

    uint64_t group = 0;
    for (const Record *record; !nesting.error && (record = sorter_next(import->items));) {
        if (record->key.group != group) {
            finish_stream(&nesting);
            start_stream(&nesting, group = record->key.group);
        }
        nesting.position++;
        Item item;
        PackedArgs args = get_item(record, &item);
        write_item(&nesting, &item, args);
    }
    finish_stream(&nesting);

    if (nesting.error)
        g_propagate_error(error, nesting.error);
    return !nesting.error && sorter_check(import->items, error) && sorter_check(import->ends, error);
}
