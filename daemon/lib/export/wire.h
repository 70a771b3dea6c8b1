/* Writes protobuf's wire format by hand, for messages that are made once for each span. */
#pragma once

#include "daemon/lib/base/varint.h"

/* A tag joins a field number and a wire type. */
#define WIRE_NUMBER(field) ((field) << 3)
#define WIRE_FIXED64(field) ((field) << 3 | 1)
#define WIRE_SIZED(field) ((field) << 3 | 2)

static inline uint8_t *wire_put_number(uint8_t *at, unsigned field, uint64_t value) {
    return varint_put(varint_put(at, WIRE_NUMBER(field)), value);
}

/* Writes in place, since GString's own appends store its length and a terminator after every byte. */
static inline void wire_append_pair(GString *buffer, uint32_t tag, uint64_t value) {
    size_t size = buffer->len;
    if (G_UNLIKELY(size + 2 * VARINT_MAX_SIZE >= buffer->allocated_len))
        g_string_set_size(buffer, size + 2 * VARINT_MAX_SIZE);
    uint8_t *start = (uint8_t *)buffer->str, *end = varint_put(varint_put(start + size, tag), value);
    *end = 0;
    buffer->len = end - start;
}

static inline void wire_append_number(GString *buffer, unsigned field, uint64_t value) {
    wire_append_pair(buffer, WIRE_NUMBER(field), value);
}

/* `value` points to eight bytes: an integer or a double. */
static inline void wire_append_fixed64(GString *buffer, unsigned field, const void *value) {
    uint8_t bytes[VARINT_MAX_SIZE + sizeof(uint64_t)];
    const uint8_t *end = mempcpy(varint_put(bytes, WIRE_FIXED64(field)), value, sizeof(uint64_t));
    g_string_append_len(buffer, (const char *)bytes, end - bytes);
}

static inline void wire_append_double(GString *buffer, unsigned field, double value) {
    wire_append_fixed64(buffer, field, &value);
}

static inline void wire_append_bytes(GString *buffer, unsigned field, const void *bytes, size_t size) {
    wire_append_pair(buffer, WIRE_SIZED(field), size);
    g_string_append_len(buffer, bytes, (gssize)size);
}

/* Starts a message or a string. Returns where its contents start, for wire_close(). */
static inline size_t wire_open(GString *buffer, unsigned field) {
    wire_append_pair(buffer, WIRE_SIZED(field), 0);
    return buffer->len;
}

/* wire_open() left one byte for the length, so contents that need more are moved up. */
static inline void wire_close(GString *buffer, size_t start) {
    uint8_t length[VARINT_MAX_SIZE];
    size_t size = varint_put(length, buffer->len - start) - length;
    buffer->str[start - 1] = (char)length[0];
    if (size > 1)
        g_string_insert_len(buffer, (gssize)start, (const char *)length + 1, (gssize)size - 1);
}
