#include "daemon/lib/capture/chunk_reader.h"

/* The part of a reader that moves. It is copied into locals, so that the compiler keeps it in registers. */
typedef struct Decoder {
    const uint8_t *at, *end;
    int64_t cursor_ns;
    bool malformed;
    ChunkReader *reader;
} Decoder;

static void give_up(Decoder *in) {
    in->malformed = true;
    in->at = in->end;
}

static inline uint64_t read_number(Decoder *in) {
    uint64_t number = 0;
    if (!varint_get(&in->at, in->end, &number))
        give_up(in);
    return number;
}

static const void *read_bytes(Decoder *in, uint64_t size) {
    if (size > (uint64_t)(in->end - in->at)) {
        give_up(in);
        return NULL;
    }
    in->at += size;
    return in->at - size;
}

static int64_t displace(int64_t ns, uint64_t distance) {
    return time_clamp((int64_t)((uint64_t)ns + distance));
}

static uint32_t read_site(Decoder *in) {
    return chunk_reader_site(in->reader, read_number(in));
}

static void read_value_bytes(Decoder *in, Value *value, uint64_t size) {
    if (size > CHUNK_MAX_BYTES)
        give_up(in);
    value->size = size;
    value->bytes = read_bytes(in, size);
}

static void read_value(Decoder *in, uint64_t tag, Value *value) {
    value->type = tag & 7;
    if (value->type >= VALUE_STRING) {
        read_value_bytes(in, value, tag >> 3);
    } else if (value->type == VALUE_BOOL && tag >> 3 >= VALUE_FIRST_EXTENDED) {
        value->type = VALUE_BYTES;
        read_value_bytes(in, value, read_number(in));
    } else if (value->type == VALUE_DOUBLE) {
        const void *bytes = read_bytes(in, sizeof(double));
        if (bytes)
            memcpy(&value->real, bytes, sizeof(double));
    } else if (value->type == VALUE_INT) {
        value->integer = zigzag_decode(read_number(in));
    } else {
        value->natural = read_number(in);
    }
}

/* Reads an argument that names its key. */
static void read_arg(Decoder *in, Event *event) {
    uint64_t site = read_number(in), tag = read_number(in);
    ArgHistory *history = &in->reader->args;
    ArgSlot *slot = &history->slots[site % ARG_SLOTS];
    arg_history_advance(history, site);
    if (tag == VALUE_TAG_STEP && slot->type < VALUE_STRING) {
        slot->bits += zigzag_decode(read_number(in));
    } else if (tag != VALUE_TAG_SAME) {
        read_value(in, tag, &event->value);
        *slot =
            (ArgSlot){ site, event->value.size, event->value.type, slot->next, .bits = event->value.natural };
    }
    event->site = chunk_reader_site(in->reader, site);
    event->value = arg_slot_value(slot);
}

static void advance(Decoder *in, Event *event, uint64_t delta) {
    in->cursor_ns = time_after(in->cursor_ns, delta);
    if (!event->explicit_time)
        event->ns = in->cursor_ns;
}

static void read_stored(Decoder *in, Event *event) {
    unsigned fields = chunk_fields[event->kind];
    if (fields & CHUNK_FIELD_SITE)
        event->site = read_site(in);
    if (fields & CHUNK_FIELD_TIME)
        advance(in, event, read_number(in));
    if (fields & CHUNK_FIELD_ID)
        event->id = read_number(in);
    if (fields & CHUNK_FIELD_COUNT)
        event->count = read_number(in);
    if (fields & CHUNK_FIELD_TRACK)
        event->track = read_site(in);
    if (fields & CHUNK_FIELD_STACK)
        event->stack = read_number(in);
    if (fields & CHUNK_FIELD_VALUE)
        read_value(in, read_number(in), &event->value);
}

/* Returns false for an operation that is not an event. */
static bool read_operation(Decoder *in, uint64_t operation, Event *event) {
    if (operation == CHUNK_OP_SAME_ARG || operation == CHUNK_OP_STEP_ARG) {
        uint64_t step = operation == CHUNK_OP_STEP_ARG ? zigzag_decode(read_number(in)) : 0;
        const ArgSlot *slot = arg_history_step(&in->reader->args, step);
        event->site = chunk_reader_site(in->reader, slot->site);
        event->value = arg_slot_value(slot);
    } else if (operation == EVENT_ARG) {
        read_arg(in, event);
    } else if (operation == CHUNK_OP_OFFSET) {
        event->explicit_time = true;
        event->ns = displace(in->cursor_ns, zigzag_decode(read_number(in)));
        return false;
    } else if (operation < N_STORED_EVENT_KINDS) {
        event->kind = operation;
        read_stored(in, event);
    } else if (operation == CHUNK_OP_TASK_SPAN) {
        *event = (Event){ EVENT_INHERIT, true, read_site(in) };
        event->ns = displace(in->cursor_ns, -read_number(in));
    } else {
        read_bytes(in, read_number(in));
        return false;
    }
    return true;
}

static bool read_event(Decoder *in, Event *ret) {
    *ret = (Event){ EVENT_ARG, .ns = in->cursor_ns };
    while (in->at < in->end) {
        uint64_t tag = read_number(in);
        if (!(tag & 1)) {
            ret->kind = EVENT_END;
            advance(in, ret, tag >> 1);
        } else if (!(tag & 2)) {
            ret->kind = EVENT_BEGIN;
            ret->site = chunk_reader_site(in->reader, tag >> 2);
            advance(in, ret, read_number(in));
        } else if (!read_operation(in, tag >> 2, ret)) {
            continue;
        }
        return !in->malformed;
    }
    return false;
}

__attribute__((flatten)) bool chunk_reader_next(ChunkReader *reader, Event *ret) {
    Decoder in = { reader->at, reader->end, reader->cursor_ns, reader->malformed, reader };
    bool found = read_event(&in, ret);
    reader->at = in.at;
    reader->cursor_ns = in.cursor_ns;
    reader->malformed = in.malformed;
    return found;
}

static OpenSpan read_open_span(Decoder *in) {
    uint64_t tag = read_number(in), age = zigzag_decode(read_number(in));
    bool is_task = tag & CHUNK_OPEN_TASK;
    return (OpenSpan){ displace(in->cursor_ns, -age),
                       chunk_reader_site(in->reader, (tag & ~CHUNK_OPEN_TASK) >> 1), tag & 1, is_task,
                       is_task ? read_number(in) : 0 };
}

bool chunk_reader_init_parts(ChunkReader *reader, const ChunkInfo *info, const uint8_t *data, size_t size,
                             uint32_t n_sites, OpenSpan *open) {
    *reader = (ChunkReader){ data, data + size, time_clamp(info->base_ns), n_sites };
    Decoder in = { reader->at, reader->end, reader->cursor_ns, false, reader };
    if (info->depth > CHUNK_MAX_DEPTH)
        give_up(&in);

    for (uint32_t i = 0; i < MIN(info->depth, CHUNK_MAX_FRAMES); i++) {
        OpenSpan span = read_open_span(&in);
        if (open)
            open[i] = span;
    }
    reader->at = in.at;
    reader->malformed = in.malformed;
    return !in.malformed;
}

bool chunk_reader_init(ChunkReader *reader, const Chunk *chunk, uint32_t n_sites, OpenSpan *open) {
    return chunk_reader_init_parts(reader, &chunk->info, chunk->data, chunk->size, n_sites, open);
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
