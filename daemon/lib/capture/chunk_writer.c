#include "daemon/lib/capture/chunk_writer.h"

#include "ipc/arena.h"

#define EVENT_MAX_SIZE (CHUNK_MAX_BYTES + 10 * VARINT_MAX_SIZE)

const uint8_t chunk_fields[N_STORED_EVENT_KINDS] = {
    [EVENT_ARG] = CHUNK_FIELD_SITE | CHUNK_FIELD_VALUE,
    [EVENT_MARK] = CHUNK_FIELD_SITE | CHUNK_FIELD_TIME,
    [EVENT_COUNTER_SET] = CHUNK_FIELD_SITE | CHUNK_FIELD_TIME | CHUNK_FIELD_VALUE,
    [EVENT_COUNTER_ADD] = CHUNK_FIELD_SITE | CHUNK_FIELD_TIME | CHUNK_FIELD_VALUE,
    [EVENT_ASYNC_BEGIN] = CHUNK_FIELD_SITE | CHUNK_FIELD_TIME | CHUNK_FIELD_ID,
    [EVENT_ASYNC_END] = CHUNK_FIELD_SITE | CHUNK_FIELD_TIME | CHUNK_FIELD_ID,
    [EVENT_FLOW_OUT] = CHUNK_FIELD_TIME | CHUNK_FIELD_ID,
    [EVENT_FLOW_IN] = CHUNK_FIELD_TIME | CHUNK_FIELD_ID,
    [EVENT_STATE] = CHUNK_FIELD_TIME | CHUNK_FIELD_ID,
    [EVENT_SAMPLE] = CHUNK_FIELD_TIME | CHUNK_FIELD_ID | CHUNK_FIELD_VALUE,
    [EVENT_NEXT_ARG] = CHUNK_FIELD_SITE | CHUNK_FIELD_VALUE,
    [EVENT_TICK] = CHUNK_FIELD_ID | CHUNK_FIELD_COUNT,
    [EVENT_GAP] = CHUNK_FIELD_TIME | CHUNK_FIELD_ID | CHUNK_FIELD_COUNT,
    [EVENT_ABANDON] = CHUNK_FIELD_TIME | CHUNK_FIELD_COUNT,
    [EVENT_BEGIN_UNKNOWN] = CHUNK_FIELD_SITE | CHUNK_FIELD_TIME,
    [EVENT_INHERIT] = CHUNK_FIELD_SITE | CHUNK_FIELD_TIME,
};

void chunk_writer_init(ChunkWriter *writer, uint32_t thread, Stream stream, ChunkHandler *handler,
                       void *context) {
    /* The list of open spans is left untouched, so that a shallow thread does not pay for its pages. */
    memset(writer, 0, offsetof(ChunkWriter, open));
    writer->cursor_ns = INT64_MIN;
    writer->info = (ChunkInfo){ .thread = thread, .stream = stream };
    writer->handler = handler;
    writer->context = context;
}

void chunk_writer_clear(ChunkWriter *writer) {
    g_clear_pointer(&writer->buffer, g_free);
    writer->at = writer->limit = NULL;
}

void chunk_writer_flush(ChunkWriter *writer) {
    if (chunk_writer_is_empty(writer))
        return;

    size_t size = writer->at - writer->buffer;
    Chunk *chunk = g_malloc(sizeof(Chunk) + size);
    chunk->info = writer->info;
    chunk->info.max_ns = MAX(writer->info.max_ns, writer->cursor_ns);
    chunk->size = size;
    memcpy(chunk->data, writer->buffer, size);

    writer->info.sequence++;
    chunk_writer_clear(writer);
    writer->handler(writer->context, chunk);
}

void chunk_writer_restart(ChunkWriter *writer, int64_t ns, const OpenSpan *open, uint32_t depth) {
    chunk_writer_flush(writer);
    writer->info.sequence += writer->info.sequence > 0;
    writer->cursor_ns = MAX(writer->cursor_ns, ns);
    writer->depth = depth;
    memcpy(writer->open, open, MIN(depth, CHUNK_MAX_FRAMES) * sizeof(*open));
}

static int64_t wrapping_difference(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

static void open_chunk(ChunkWriter *writer, int64_t base_ns) {
    writer->buffer = g_malloc(CHUNK_TARGET_SIZE + EVENT_MAX_SIZE);
    writer->limit = writer->buffer + CHUNK_TARGET_SIZE;
    writer->cursor_ns = base_ns;

    ChunkInfo *info = &writer->info;
    info->depth = writer->depth;
    info->base_ns = info->min_ns = info->max_ns = base_ns;
    info->kinds = info->n_events = info->n_lost = 0;

    uint8_t *at = writer->buffer;
    for (uint32_t i = 0; i < MIN(writer->depth, CHUNK_MAX_FRAMES); i++) {
        const OpenSpan *span = &writer->open[i];
        at = varint_put(at, (uint64_t)span->site << 1 | span->begin_unknown);
        at = varint_put(at, zigzag_encode(wrapping_difference(base_ns, span->begin_ns)));
    }
    writer->at = at;
}

static uint8_t *put_cut_bytes(uint8_t *at, const Value *value) {
    /* Cut JSON is no longer JSON. */
    at = varint_put(at, CHUNK_MAX_BYTES << 3 | (value->type == VALUE_JSON ? VALUE_STRING : value->type));
    at = mempcpy(at, value->bytes, CHUNK_MAX_BYTES - strlen(CUT_MARK));
    return mempcpy(at, CUT_MARK, strlen(CUT_MARK));
}

static uint8_t *put_value(uint8_t *at, const Value *value) {
    if (value->type < VALUE_STRING)
        return chunk_put_number(at, value->type, value->natural);
    if (G_UNLIKELY(value->size > CHUNK_MAX_BYTES))
        return put_cut_bytes(at, value);
    size_t size = value->size;
    at = varint_put(at, size << 3 | value->type);
    /* Keeps the compiler from choosing `rep movs` for a bounded size, which is slow to start. */
    __asm__("" : "+r"(size));
    return size ? mempcpy(at, value->bytes, size) : at;
}

static uint8_t *put_stored(uint8_t *at, const Event *event, uint64_t delta_ns) {
    unsigned fields = chunk_fields[event->kind];
    at = chunk_put_kind(at, event->kind);
    if (fields & CHUNK_FIELD_SITE)
        at = varint_put(at, event->site);
    if (fields & CHUNK_FIELD_TIME)
        at = varint_put(at, delta_ns);
    if (fields & CHUNK_FIELD_ID)
        at = varint_put(at, event->id);
    if (fields & CHUNK_FIELD_COUNT)
        at = varint_put(at, event->count);
    return fields & CHUNK_FIELD_VALUE ? put_value(at, &event->value) : at;
}

/* Returns the delta to store with the event. */
static uint64_t move_cursor(ChunkWriter *writer, const Event *event) {
    int64_t distance = wrapping_difference(event->ns, writer->cursor_ns);
    if (!event->explicit_time && event->ns >= writer->cursor_ns && distance >= 0) {
        writer->cursor_ns = event->ns;
        return distance;
    }

    writer->at = varint_put(writer->at, CHUNK_OP_OFFSET << 2 | 3);
    writer->at = varint_put(writer->at, zigzag_encode(distance));
    writer->info.kinds |= 1U << CHUNK_OP_OFFSET;
    writer->info.min_ns = MIN(writer->info.min_ns, event->ns);
    writer->info.max_ns = MAX(writer->info.max_ns, event->ns);
    return 0;
}

static void account(ChunkWriter *writer, const Event *event) {
    writer->info.n_events += event_is_counted(event->kind);
    switch (event->kind) {
    case EVENT_BEGIN:
    case EVENT_BEGIN_UNKNOWN:
    case EVENT_INHERIT:
        if (writer->depth < CHUNK_MAX_FRAMES)
            writer->open[writer->depth] =
                (OpenSpan){ event->ns, event->site, event->kind == EVENT_BEGIN_UNKNOWN };
        writer->depth++;
        break;
    case EVENT_END:
        writer->depth -= writer->depth > 0;
        break;
    case EVENT_ABANDON:
        writer->depth -= MIN(writer->depth, event->count);
        break;
    case EVENT_GAP:
        writer->info.n_lost += event->count;
        writer->info.max_ns = MAX(writer->info.max_ns, (int64_t)(event->ns + event->id));
        break;
    default:
        break;
    }
}

void chunk_writer_open(ChunkWriter *writer) {
    if (chunk_writer_is_empty(writer))
        open_chunk(writer, writer->cursor_ns);
}

void chunk_writer_add(ChunkWriter *writer, const Event *event) {
    bool timed = event->kind >= EVENT_BEGIN || chunk_fields[event->kind] & CHUNK_FIELD_TIME;
    if (writer->at >= writer->limit) {
        chunk_writer_flush(writer);
        /* The first chunk has no cursor to start from, so even an event with no time supplies its `ns`. */
        bool first = writer->cursor_ns == INT64_MIN;
        open_chunk(writer, first || (timed && !event->explicit_time) ? MAX(event->ns, writer->cursor_ns)
                                                                     : writer->cursor_ns);
    }

    uint64_t delta = timed ? move_cursor(writer, event) : 0;
    if (event->kind == EVENT_BEGIN) {
        writer->at = chunk_put_begin(writer->at, event->site, delta);
    } else if (event->kind == EVENT_END) {
        writer->at = chunk_put_end(writer->at, delta);
    } else {
        writer->at = put_stored(writer->at, event, delta);
        writer->info.kinds |= 1U << event->kind;
    }
    account(writer, event);
}

void chunk_keep(void *context, Chunk *chunk) {
    *(Chunk **)context = chunk;
}
