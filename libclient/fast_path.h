/*
 * The common case of each event, for the library and for the hooks that link it. Every function here needs a
 * writer from WRITER_IF_CURRENT(seen_fast) and leaves it held, so that a caller can write several records and
 * update its own state under one hold. A function that returns false has changed nothing: the caller then
 * releases the writer and calls the general function, which handles new sites, filters and full blocks.
 */
#pragma once

#include "libclient/emit.h"

#define SHORT_TEXT 32

/* Two narrow stores spare the shifts that would join the halves. */
ALWAYS_INLINE void put_halves(void *at, uint32_t low, uint32_t high) {
    typedef uint32_t __attribute__((may_alias)) Half;
    ((volatile Half *)at)[0] = low;
    ((volatile Half *)at)[1] = high;
}

/* On success, the new span's scope is writer->scope. */
ALWAYS_INLINE bool begin_quickly(Writer *writer, const NameEntry *entry) {
    uint64_t scope = writer->scope, *at = writer->cursor;
    if (UNLIKELY(!entry || (uint32_t)scope >= RING_MAX_FRAMES || at >= writer->limit ||
                 is_off(writer, entry)))
        return false;
    prefetch_ring(at);
    RingFrame *frame = &writer->ring->frames[(uint32_t)scope];
    uint32_t id = entry->id, high, low = counter_read_halves(&high);
    if (UNLIKELY(high != writer->time_high))
        return false;
    put_halves(at, id << 4 | RECORD_BEGIN, low);
    put_halves(&frame->time, low, high);
    frame->site = id;
    writer->scope = scope + 1;
    writer_commit(writer, at + 1);
    return true;
}

ALWAYS_INLINE bool end_quickly(Writer *writer, traced_scope scope) {
    uint64_t outside = scope - 1, *at = writer->cursor;
    if (UNLIKELY(scope != writer->scope || (uint32_t)outside >= RING_MAX_FRAMES || at >= writer->limit ||
                 (int64_t)writer->ring->frames[(uint32_t)outside].site <=
                     0)) /* unrecorded, or a task's marker */
        return false;
    uint32_t high, low = counter_read_halves(&high);
    if (UNLIKELY(high != writer->time_high))
        return false;
    put_halves(at, RECORD_END, low);
    writer->scope = outside;
    writer_commit(writer, at + 1);
    return true;
}

ALWAYS_INLINE bool word_arg_quickly(Writer *writer, const NameEntry *key, enum ring_value_type type,
                                    uint64_t word) {
    uint64_t *at = writer->cursor;
    if (UNLIKELY(!key || at + 1 >= writer->limit || !in_recorded_frame(writer)))
        return false;
    put_halves(at, key->id << 4 | RECORD_ARG, sizeof(word) << 3 | type);
    at[1] = word;
    writer_commit(writer, at + 2);
    return true;
}

/* Two copies of a fixed size, which may overlap, are quicker than a call. */
ALWAYS_INLINE void copy_short(char *to, const char *from, size_t size) {
    if (size > 16) {
        memcpy(to, from, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (LIKELY(size >= 8)) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size > 0) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

/* This takes a string or bytes of at most SHORT_TEXT. */
ALWAYS_INLINE bool text_arg_quickly(Writer *writer, const NameEntry *key, enum ring_value_type type,
                                    const void *data, size_t size) {
    uint64_t *at = writer->cursor;
    if (UNLIKELY(!key || size > SHORT_TEXT || at + words_for(size) >= writer->limit ||
                 !in_recorded_frame(writer)))
        return false;
    put_halves(at, key->id << 4 | RECORD_ARG, size << 3 | type);
    copy_short((char *)(at + 1), data, size);
    writer_commit(writer, at + 1 + words_for(size));
    return true;
}
