#include "daemon/lib/capture/chunk_reader.h"

static void give_up(ChunkReader *reader) {
    reader->malformed = true;
    reader->at = reader->end;
}

static inline uint64_t read_number(ChunkReader *reader) {
    uint64_t number = 0;
    if (!varint_get(&reader->at, reader->end, &number))
        give_up(reader);
    return number;
}

static const void *read_bytes(ChunkReader *reader, uint64_t size) {
    if (size > (uint64_t)(reader->end - reader->at)) {
        give_up(reader);
        return NULL;
    }
    reader->at += size;
    return reader->at - size;
}

static int64_t displace(int64_t ns, uint64_t distance) {
    return time_clamp((int64_t)((uint64_t)ns + distance));
}

bool chunk_reader_init(ChunkReader *reader, const Chunk *chunk, uint32_t n_sites, OpenSpan *open) {
    return chunk_reader_init_parts(reader, &chunk->info, chunk->data, chunk->size, n_sites, open);
}

bool chunk_reader_init_parts(ChunkReader *reader, const ChunkInfo *info, const uint8_t *data, size_t size,
                             uint32_t n_sites, OpenSpan *open) {
    *reader = (ChunkReader){ data, data + size, time_clamp(info->base_ns), n_sites };
    if (info->depth > CHUNK_MAX_DEPTH)
        give_up(reader);

    for (uint32_t i = 0; i < MIN(info->depth, CHUNK_MAX_FRAMES); i++) {
        uint64_t tag = read_number(reader), age = zigzag_decode(read_number(reader));
        if (open)
            open[i] =
                (OpenSpan){ displace(reader->cursor_ns, -age), chunk_reader_site(reader, tag >> 1), tag & 1 };
    }
    return !reader->malformed;
}

void chunk_reader_skip_scopes(ChunkReader *reader) {
    if (!chunk_reader_has_plain_run(reader))
        return;

    const uint8_t *at = reader->at, *last = reader->end - PLAIN_EVENT_MAX_SIZE;
    int64_t ns = reader->cursor_ns;
    uint32_t tag, delta;
    for (const uint8_t *next = at; at <= last && varint_get_short(&next, &tag); at = next) {
        if (!(tag & 1))
            delta = tag >> 1;
        else if (tag & 2 || !varint_get_short(&next, &delta))
            break;
        ns += delta;
    }
    reader->at = at;
    reader->cursor_ns = ns;
}

static void read_value(ChunkReader *reader, Value *value) {
    uint64_t tag = read_number(reader);
    value->type = tag & 7;
    if (value->type >= VALUE_STRING) {
        if (tag >> 3 > CHUNK_MAX_BYTES)
            give_up(reader);
        value->size = tag >> 3;
        value->bytes = read_bytes(reader, tag >> 3);
    } else if (value->type == VALUE_DOUBLE) {
        const void *bytes = read_bytes(reader, sizeof(double));
        if (bytes)
            memcpy(&value->real, bytes, sizeof(double));
    } else if (value->type == VALUE_INT) {
        value->integer = zigzag_decode(read_number(reader));
    } else {
        value->natural = read_number(reader);
    }
}

static void advance(ChunkReader *reader, Event *event, uint64_t delta) {
    reader->cursor_ns = time_after(reader->cursor_ns, delta);
    if (!event->explicit_time)
        event->ns = reader->cursor_ns;
}

static void read_stored(ChunkReader *reader, Event *event) {
    unsigned fields = chunk_fields[event->kind];
    if (fields & CHUNK_FIELD_SITE)
        event->site = chunk_reader_site(reader, read_number(reader));
    if (fields & CHUNK_FIELD_TIME)
        advance(reader, event, read_number(reader));
    if (fields & CHUNK_FIELD_ID)
        event->id = read_number(reader);
    if (fields & CHUNK_FIELD_COUNT)
        event->count = read_number(reader);
    if (fields & CHUNK_FIELD_VALUE)
        read_value(reader, &event->value);
}

/* Returns false for an operation that is not an event. */
static bool read_operation(ChunkReader *reader, uint64_t operation, Event *event) {
    if (operation < N_STORED_EVENT_KINDS) {
        event->kind = operation;
        read_stored(reader, event);
        return true;
    }

    if (operation == CHUNK_OP_OFFSET) {
        event->explicit_time = true;
        event->ns = displace(reader->cursor_ns, zigzag_decode(read_number(reader)));
    } else if (operation >= CHUNK_OP_SKIPPABLE) {
        read_bytes(reader, read_number(reader));
    } else {
        give_up(reader);
    }
    return false;
}

static bool read_event(ChunkReader *reader, Event *ret) {
    *ret = (Event){ .ns = reader->cursor_ns };
    while (reader->at < reader->end) {
        uint64_t tag = read_number(reader);
        if (!(tag & 1)) {
            ret->kind = EVENT_END;
            advance(reader, ret, tag >> 1);
        } else if (!(tag & 2)) {
            ret->kind = EVENT_BEGIN;
            ret->site = chunk_reader_site(reader, tag >> 2);
            advance(reader, ret, read_number(reader));
        } else if (!read_operation(reader, tag >> 2, ret)) {
            continue;
        }
        return !reader->malformed;
    }
    return false;
}

/* On a copy that never leaves this function, so that the reader stays in registers. */
__attribute__((flatten)) bool chunk_reader_next(ChunkReader *reader, Event *ret) {
    ChunkReader copy = { reader->at, reader->end, reader->cursor_ns, reader->n_sites, reader->malformed };
    bool found = read_event(&copy, ret);
    reader->at = copy.at;
    reader->cursor_ns = copy.cursor_ns;
    reader->malformed = copy.malformed;
    return found;
}
