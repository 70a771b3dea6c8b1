/* Turns the sorted items into chunks, one thread and stream at a time, and nests their spans on the way. */
#include "daemon/lib/capture/chunk_writer.h"
#include "daemon/lib/capture/packed_args.h"
#include "daemon/lib/import/chrome/import.h"

/* How far down the open B events an E looks for its name. */
#define MAX_SEARCH 64

typedef struct Packed {
    const uint8_t *at, *end;
} Packed;

typedef struct Frame {
    int64_t end_ns; /* INT64_MAX while a B waits for its E */
    uint32_t site;
    bool explicit_end, unknown_end, has_args;
    GBytes *late_args; /* of an E that came while spans inside were open */
} Frame;

typedef struct Replay {
    Import *import;
    FileWriter *file;
    GError *error;
    ChunkWriter writer;
    GArray *frames;
    GArray *waiting;     /* guint: the frames that wait for an E */
    GArray *flows;       /* uint64_t: those that the next span receives */
    uint64_t n_too_deep; /* open B events that were skipped */
} Replay;

static void write_chunk(void *context, Chunk *chunk) {
    Replay *replay = context;
    if (!replay->error)
        file_writer_add_chunk(replay->file, chunk, &replay->error);
    g_free(chunk);
}

static void count(Replay *replay, Repair repair) {
    repairs_count(&replay->import->repairs, repair, NO_OFFSET);
}

static void write_args(Replay *replay, EventKind kind, Packed args) {
    for (Event event = { kind }; args_unpack(&args.at, args.end, &event.site, &event.value);)
        chunk_writer_add(&replay->writer, &event);
}

static Frame *frame_at(const Replay *replay, guint index) {
    return &g_array_index(replay->frames, Frame, index);
}

static Frame *top_frame(const Replay *replay) {
    return replay->frames->len > 0 ? frame_at(replay, replay->frames->len - 1) : NULL;
}

/* An end that lies before those of the spans inside is stored as an explicit time, so every length is kept.
 */
static void pop_frame(Replay *replay) {
    Frame *frame = top_frame(replay);
    if (frame->late_args) {
        size_t size;
        const uint8_t *args = g_bytes_get_data(frame->late_args, &size);
        write_args(replay, EVENT_ARG, (Packed){ args, args + size });
        g_bytes_unref(frame->late_args);
    }
    chunk_writer_add(&replay->writer, &(Event){ frame->unknown_end ? EVENT_ABANDON : EVENT_END,
                                                frame->explicit_end, .ns = frame->end_ns, .count = 1 });
    g_array_set_size(replay->frames, replay->frames->len - 1);
}

static void pop_ended(Replay *replay, int64_t ns) {
    while (replay->frames->len > 0 && top_frame(replay)->end_ns <= ns)
        pop_frame(replay);
}

static void push_frame(Replay *replay, const Item *item, Packed args, int64_t end_ns) {
    bool complete = item->kind == ITEM_COMPLETE;
    Frame frame = { end_ns, item->site, .unknown_end = complete && item->unknown_time,
                    .has_args = args.at < args.end };
    g_array_append_val(replay->frames, frame);
    chunk_writer_add(&replay->writer,
                     &(Event){ !complete && item->unknown_time ? EVENT_BEGIN_UNKNOWN : EVENT_BEGIN,
                               item->explicit_time, item->site, item->ns });
    write_args(replay, EVENT_ARG, args);

    if (replay->flows->len == 0)
        return;
    for (guint i = 0; i < replay->flows->len; i++)
        chunk_writer_add(&replay->writer, &(Event){ EVENT_FLOW_IN, .ns = item->ns,
                                                    .id = g_array_index(replay->flows, uint64_t, i) });
    g_array_set_size(replay->flows, 0);
}

static void on_begin(Replay *replay, const Item *item, Packed args) {
    if (replay->frames->len >= CHUNK_MAX_DEPTH) {
        replay->n_too_deep++;
        return count(replay, REPAIR_TOO_DEEP);
    }
    g_array_append_val(replay->waiting, replay->frames->len);
    push_frame(replay, item, args, INT64_MAX);
}

/* As in Perfetto, an E with a name ends the innermost B of that name, and one without ends the innermost. */
static Frame *take_waiting(Replay *replay, uint32_t site) {
    const Tables *tables = replay->import->tables;
    for (guint i = replay->waiting->len; i-- > 0 && replay->waiting->len - i <= MAX_SEARCH;) {
        Frame *frame = frame_at(replay, g_array_index(replay->waiting, guint, i));
        if (!site || tables_name_id(tables, site) == tables_name_id(tables, frame->site)) {
            g_array_remove_index(replay->waiting, i);
            return frame;
        }
    }
    return NULL;
}

static void on_end(Replay *replay, const Item *item, Packed args) {
    if (replay->n_too_deep > 0) {
        replay->n_too_deep--;
        return;
    }
    Frame *frame = take_waiting(replay, item->site);
    if (!frame)
        return count(replay, REPAIR_STRAY_END);

    frame->end_ns = item->ns;
    frame->explicit_end = item->explicit_time;
    frame->unknown_end = item->unknown_time;
    if (frame == top_frame(replay)) {
        write_args(replay, EVENT_ARG, args);
        pop_frame(replay);
    } else if (args.at < args.end) {
        frame->late_args = g_bytes_new(args.at, args.end - args.at);
    }
}

/* An X that outlasts the span it begins in is no child of it, and an async span is the kind that has no
 * parent. */
static void on_complete(Replay *replay, const Item *item, Packed args) {
    const Frame *top = top_frame(replay);
    if (replay->frames->len >= CHUNK_MAX_DEPTH)
        return count(replay, REPAIR_TOO_DEEP);
    if (!top || (int64_t)item->number <= top->end_ns)
        return push_frame(replay, item, args, (int64_t)item->number);

    count(replay, REPAIR_OVERLAP);
    uint64_t id = ++replay->import->n_async_spans;
    write_args(replay, EVENT_NEXT_ARG, args);
    chunk_writer_add(&replay->writer, &(Event){ EVENT_ASYNC_BEGIN, false, item->site, item->ns, id });
    chunk_writer_add(&replay->writer,
                     &(Event){ EVENT_ASYNC_END, true, item->site, (int64_t)item->number, id });
}

static void on_event(Replay *replay, const Item *item, Packed args) {
    Event event = { item->event, item->explicit_time, item->site, item->ns, item->number };
    if (chunk_fields[event.kind] & (CHUNK_FIELD_VALUE | CHUNK_FIELD_COUNT)) {
        args_unpack(&args.at, args.end, &(uint32_t){ 0 }, &event.value);
        event.count = event.value.natural;
    } else if (chunk_fields[event.kind] & CHUNK_FIELD_SITE) {
        write_args(replay, EVENT_NEXT_ARG, args);
    }
    if (item->unknown_time && (event.kind == EVENT_ASYNC_BEGIN || event.kind == EVENT_ASYNC_END))
        chunk_writer_add(&replay->writer, &(Event){ EVENT_NEXT_UNKNOWN });
    chunk_writer_add(&replay->writer, &event);
}

static void replay_item(Replay *replay, const Item *item, Packed args) {
    /* A moment at the very end of a span still lies in it. */
    pop_ended(replay, item->ns - (item->kind > ITEM_COMPLETE));
    if (item->kind == ITEM_BEGIN)
        on_begin(replay, item, args);
    else if (item->kind == ITEM_END)
        on_end(replay, item, args);
    else if (item->kind == ITEM_COMPLETE)
        on_complete(replay, item, args);
    else if (item->kind == ITEM_FLOW_TO_NEXT)
        g_array_append_val(replay->flows, item->number);
    else if (item->kind == ITEM_USD_DATA && !(top_frame(replay) && top_frame(replay)->has_args))
        write_args(replay, EVENT_ARG, args);
    else if (item->kind == ITEM_EVENT || (item->kind == ITEM_COUNTER && !replay->import->usd_has_counters))
        on_event(replay, item, args);
}

static void start_stream(Replay *replay, uint64_t group) {
    uint32_t thread = group / N_STREAMS;
    chunk_writer_init(&replay->writer, thread, group % N_STREAMS, write_chunk, replay);
    /* Else an explicit time at the start would become the cursor, and make the earlier ones after it
     * explicit. */
    replay->writer.cursor_ns = roster_by_id(replay->import->roster, thread)->min_ns;
}

static void finish_stream(Replay *replay) {
    for (Frame *frame; (frame = top_frame(replay)); pop_frame(replay))
        if (frame->end_ns == INT64_MAX) {
            count(replay, REPAIR_LEFT_OPEN);
            *frame = (Frame){ replay->writer.cursor_ns, .unknown_end = true };
        }
    for (guint i = 0; i < replay->flows->len; i++)
        count(replay, REPAIR_STRAY_FLOW);
    g_array_set_size(replay->flows, 0);
    g_array_set_size(replay->waiting, 0);
    replay->n_too_deep = 0;
    chunk_writer_flush(&replay->writer);
}

bool import_replay(Import *import, FileWriter *file, GError **error) {
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(Frame));
    g_autoptr(GArray) waiting = g_array_new(false, false, sizeof(guint));
    g_autoptr(GArray) flows = g_array_new(false, false, sizeof(uint64_t));
    Replay replay = { import, file, .frames = frames, .waiting = waiting, .flows = flows };

    uint64_t group = 0;
    for (const Record *record; !replay.error && (record = sorter_next(import->items));) {
        if (record->key.group != group) {
            finish_stream(&replay);
            start_stream(&replay, group = record->key.group);
        }
        replay_item(&replay, (const Item *)record->data,
                    (Packed){ record->data + sizeof(Item), record->data + record->size });
    }
    finish_stream(&replay);

    if (replay.error)
        g_propagate_error(error, replay.error);
    return !replay.error && sorter_check(import->items, error);
}
