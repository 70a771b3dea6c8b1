/* Turns a chunk, which may hold any bytes, back into events. */
#pragma once

#include "daemon/lib/capture/chunk_args.h"

typedef struct ChunkReader {
    const uint8_t *at, *end;
    int64_t cursor_ns;
    uint32_t n_sites; /* a site from here on is read as 0, "unknown" */
    bool malformed;
    ArgHistory args;
} ChunkReader;

/* Moves past the spans open at the chunk's start. `open`, unless NULL, receives up to CHUNK_MAX_FRAMES. */
bool chunk_reader_init(ChunkReader *reader, const Chunk *chunk, uint32_t n_sites, OpenSpan *open);
bool chunk_reader_init_parts(ChunkReader *reader, const ChunkInfo *info, const uint8_t *data, size_t size,
                             uint32_t n_sites, OpenSpan *open);
/* Moves quickly past begins and ends, though perhaps not past all that are next. */
void chunk_reader_skip_scopes(ChunkReader *reader);
/*
 * Returns false at the end, or at a fault. An event with no time of its own gets the cursor's. The bytes of a
 * value lie in the chunk.
 */
bool chunk_reader_next(ChunkReader *reader, Event *ret);

#define PLAIN_EVENT_MAX_SIZE (2 * SHORT_VARINT_MAX_SIZE)
#define PLAIN_RUN_MAX_NS (INT64_C(1) << 60) /* more than the short deltas of one chunk add up to */

/* Whether a loop over short varints can start, clear of the chunk's end and of the limit of time. */
static inline bool chunk_reader_has_plain_run(const ChunkReader *reader) {
    return reader->end - reader->at >= PLAIN_EVENT_MAX_SIZE &&
           reader->cursor_ns <= TIME_LIMIT_NS - PLAIN_RUN_MAX_NS;
}

static inline uint32_t chunk_reader_site(const ChunkReader *reader, uint64_t site) {
    return site < reader->n_sites ? site : 0;
}

/* Reads the next event if it sets or adds to a counter by an integer. It fills only the fields in use. */
static inline bool chunk_reader_next_count(ChunkReader *reader, Event *ret) {
    const uint8_t *at = reader->at;
    if ((size_t)(reader->end - at) < 2 + PLAIN_EVENT_MAX_SIZE + sizeof(uint64_t) ||
        !chunk_reader_has_plain_run(reader))
        return false;
    uint32_t tag = *at++, site, delta;
    uint64_t number;
    if ((tag != (EVENT_COUNTER_SET << 2 | 3) && tag != (EVENT_COUNTER_ADD << 2 | 3)) ||
        !varint_get_small(&at, &site) || !varint_get_short(&at, &delta) || *at++ != VALUE_INT ||
        !varint_get_wide(&at, &number))
        return false;
    reader->at = at;
    ret->kind = tag >> 2;
    ret->site = chunk_reader_site(reader, site);
    ret->ns = reader->cursor_ns += delta;
    ret->value = (Value){ .type = VALUE_INT, .integer = zigzag_decode(number) };
    return true;
}

/* Applies a compact argument to the expected key, whose slot it returns. */
static inline const ArgSlot *arg_history_step(ArgHistory *history, uint64_t step) {
    history->previous = history->slots[history->previous].next;
    ArgSlot *slot = &history->slots[history->previous];
    /* Only a malformed chunk steps a text, and that must not move the text's pointer. */
    slot->bits += slot->type < VALUE_STRING ? step : 0;
    return slot;
}

static inline Value arg_slot_value(const ArgSlot *slot) {
    return (Value){ slot->type, slot->size, .natural = slot->bits };
}

/* Reads the next event if it is an argument in the compact form, as most are in a busy thread's chunks. */
static inline bool chunk_reader_next_arg(ChunkReader *reader, uint32_t *ret_key, Value *ret_value) {
    const uint8_t *at = reader->at;
    uint64_t step = 0;
    if (at == reader->end)
        return false;
    uint8_t tag = *at++;
    if (tag != (CHUNK_OP_SAME_ARG << 2 | 3) &&
        (tag != (CHUNK_OP_STEP_ARG << 2 | 3) || !varint_get(&at, reader->end, &step)))
        return false;

    const ArgSlot *slot = arg_history_step(&reader->args, zigzag_decode(step));
    reader->at = at;
    *ret_key = chunk_reader_site(reader, slot->site);
    *ret_value = arg_slot_value(slot);
    return true;
}
