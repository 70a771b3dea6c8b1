#include "daemon/lib/capture/chunk_summary.h"

#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/capture/chunk_writer.h"

typedef struct Digest {
    const Tables *tables;
    Event events[DIGEST_MAX_EVENTS];
    size_t n_events;
    int64_t latest_set_ns;
} Digest;

void digest_learn_sites(Tables *tables, GBytes *packed) {
    Pb__Tables *rows = pb__tables__unpack(NULL, g_bytes_get_size(packed), g_bytes_get_data(packed, NULL));
    if (!rows)
        return;
    for (size_t i = 0; i < rows->n_sites; i++)
        if (rows->sites[i]->kind == PB__SITE__KIND__ASYNC)
            tables_put_site(tables, rows->sites[i]);
    pb__tables__free_unpacked(rows, NULL);
}

static bool append(Digest *digest, const Event *event) {
    if (digest->n_events == DIGEST_MAX_EVENTS)
        return false;
    digest->events[digest->n_events++] = *event;
    return true;
}

static bool same_name(const Digest *digest, EventKind kind, uint32_t a, uint32_t b) {
    uint32_t name = kind == EVENT_ASYNC_BEGIN ? tables_name_id(digest->tables, a) : 0;
    return a == b || (name != 0 && name == tables_name_id(digest->tables, b));
}

static Event *find_last(Digest *digest, EventKind kind, const Event *like) {
    for (size_t i = digest->n_events; i-- > 0;) {
        Event *event = &digest->events[i];
        if (event->kind == kind && event->id == like->id && same_name(digest, kind, event->site, like->site))
            return event;
    }
    return NULL;
}

static void remove_event(Digest *digest, Event *event) {
    size_t n_later = digest->events + --digest->n_events - event;
    if (n_later > 0)
        memmove(event, event + 1, n_later * sizeof(*event));
}

static bool take_set(Digest *digest, const Event *event) {
    Event *earlier = find_last(digest, EVENT_COUNTER_SET, event);
    if (earlier && earlier->ns > event->ns)
        return true;
    if (earlier)
        remove_event(digest, earlier);
    digest->latest_set_ns = MAX(digest->latest_set_ns, event->ns);
    return append(digest, event);
}

static bool take_add(Digest *digest, const Event *event) {
    Event *sum = find_last(digest, EVENT_COUNTER_ADD, event);
    if (!sum || sum->value.type != event->value.type)
        return append(digest, event);
    if (event->value.type != VALUE_DOUBLE)
        return !__builtin_add_overflow(sum->value.integer, event->value.integer, &sum->value.integer);
    sum->value.real += event->value.real;
    return true;
}

static bool take_async_end(Digest *digest, const Event *event) {
    Event *begin = find_last(digest, EVENT_ASYNC_BEGIN, event);
    if (!begin || begin->ns > event->ns)
        return append(digest, event);
    remove_event(digest, begin);
    return true;
}

/* Of sets at one time the last in the digest wins, so only a later one may keep its forerunner's place. */
static inline bool update_in_place(Digest *digest, const Event *event) {
    Event *known = digest->events, *end = known + digest->n_events;
    while (known < end && (known->site != event->site || known->kind != event->kind))
        known++;
    if (known == end || known->value.type != VALUE_INT)
        return false;

    int64_t value = event->value.integer;
    if (event->kind == EVENT_COUNTER_ADD ? __builtin_add_overflow(known->value.integer, value, &value)
                                         : event->ns <= digest->latest_set_ns)
        return false;
    if (event->kind == EVENT_COUNTER_SET)
        known->ns = digest->latest_set_ns = event->ns;
    known->value.integer = value;
    return true;
}

/* Moves quickly past scopes, and past integers for counters that the digest has already. */
static void take_plain_events(Digest *digest, ChunkReader *shared) {
    for (const uint8_t *before = NULL; shared->at != before;) {
        chunk_reader_skip_scopes(shared);
        before = shared->at;
        /* A counter's event reads no history of arguments, so none is copied. */
        ChunkReader reader;
        memcpy(&reader, shared, offsetof(ChunkReader, args));
        for (Event event; chunk_reader_next_count(&reader, &event) && update_in_place(digest, &event);) {
            shared->at = reader.at;
            shared->cursor_ns = reader.cursor_ns;
        }
    }
}

/* An async begin's `count` is borrowed to say that it has arguments, which a digest does not carry. */
static bool take_events(Digest *digest, ChunkReader *reader) {
    bool fits = true, has_args = false;
    for (Event event; take_plain_events(digest, reader), fits && chunk_reader_next(reader, &event);) {
        event.count = has_args;
        has_args = event.kind == EVENT_NEXT_ARG || (has_args && event.kind == EVENT_NEXT_UNKNOWN);
        if (event.kind == EVENT_ASYNC_BEGIN)
            fits = append(digest, &event);
        else if (event.kind == EVENT_ASYNC_END)
            fits = take_async_end(digest, &event);
        else if (event.kind == EVENT_COUNTER_SET || event.kind == EVENT_COUNTER_ADD)
            fits = value_is_amount(&event.value) &&
                   (event.kind == EVENT_COUNTER_SET ? take_set : take_add)(digest, &event);
    }

    for (size_t i = 0; i < digest->n_events; i++)
        has_args |= digest->events[i].kind == EVENT_ASYNC_BEGIN && digest->events[i].count;
    return fits && !has_args && !reader->malformed;
}

static Chunk *encode(Digest *digest, const ChunkInfo *info) {
    Chunk *result = NULL;
    ChunkWriter writer;
    chunk_writer_init(&writer, info->thread, info->stream, chunk_keep, &result);
    writer.cursor_ns = time_clamp(info->base_ns);
    for (size_t i = 0; i < digest->n_events; i++) {
        digest->events[i].explicit_time = true;
        chunk_writer_add(&writer, &digest->events[i]);
    }
    chunk_writer_flush(&writer);
    return result ?: g_new0(Chunk, 1);
}

Chunk *chunk_digest(const Tables *tables, const ChunkInfo *info, const uint8_t *data, size_t size) {
    ChunkReader reader;
    if (!(info->kinds & (COUNTER_KINDS | ASYNC_KINDS)) ||
        !chunk_reader_init_parts(&reader, info, data, size, UINT32_MAX, NULL))
        return NULL;

    Digest digest;
    digest.tables = tables;
    digest.n_events = 0;
    digest.latest_set_ns = INT64_MIN;
    return take_events(&digest, &reader) ? encode(&digest, info) : NULL;
}
