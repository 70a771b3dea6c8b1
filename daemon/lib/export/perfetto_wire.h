/* Encodes the per-event packets of proto/perfetto.proto by hand, because protobuf-c packs them too slowly. */
#pragma once

#include "daemon/lib/base/varint.h"

/* These are field numbers, grouped by the message that the comment names. */
enum {
    WIRE_PACKET = 1, /* Trace */

    WIRE_TIMESTAMP = 8, /* Packet */
    WIRE_SEQUENCE_ID = 10,
    WIRE_TRACK_EVENT = 11,
    WIRE_CLOCK_ID = 58,

    WIRE_CATEGORY_IID = 3, /* TrackEvent */
    WIRE_ANNOTATION = 4,
    WIRE_LEGACY_EVENT = 6,
    WIRE_TYPE = 9,
    WIRE_NAME_IID = 10,
    WIRE_TRACK_UUID = 11,
    WIRE_COUNTER = 30,
    WIRE_LOCATION_IID = 34,
    WIRE_DOUBLE_COUNTER = 44,

    WIRE_PHASE = 2, /* LegacyEvent */
    WIRE_FLOW_ID = 6,
    WIRE_BIND_TO_ENCLOSING = 12,

    WIRE_KEY_IID = 1, /* Annotation */
    WIRE_BOOL = 2,
    WIRE_UINT = 3,
    WIRE_INT = 4,
    WIRE_DOUBLE = 5,
    WIRE_STRING = 6,
    WIRE_POINTER = 7,
    WIRE_JSON = 9,
    WIRE_ELEMENT = 12,
};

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

static inline void wire_append_double(GString *buffer, unsigned field, double value) {
    uint8_t bytes[VARINT_MAX_SIZE + sizeof(value)];
    const uint8_t *end = mempcpy(varint_put(bytes, WIRE_FIXED64(field)), &value, sizeof(value));
    g_string_append_len(buffer, (const char *)bytes, end - bytes);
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
