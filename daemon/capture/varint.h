/* Protobuf's base-128 integers, for the hot paths that protobuf-c is too slow for. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define VARINT_MAX_SIZE 10

static inline uint8_t *varint_put(uint8_t *at, uint64_t value) {
    /* Time deltas hover around the one-byte boundary, where a branch would be mispredicted. */
    if (G_LIKELY(value < 1 << 14)) {
        uint64_t more = (value + 0x3f80) >> 14;
        uint16_t bytes = (uint16_t)((value + (value & 0x3f80)) | more << 7);
        memcpy(at, &bytes, sizeof(bytes));
        return at + 1 + more;
    }
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* Returns false if the number is cut off or too long. */
static inline bool varint_get(const uint8_t **at, const uint8_t *end, uint64_t *ret) {
    if (G_LIKELY(end - *at >= 2 && !((*at)[0] & (*at)[1] & 0x80))) {
        uint64_t more = (*at)[0] >> 7;
        *ret = ((*at)[0] & 0x7f) | ((uint64_t)(*at)[1] << 7 & -more);
        *at += 1 + more;
        return true;
    }

    uint64_t value = 0;
    for (unsigned shift = 0; *at < end && shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *ret = value;
            return true;
        }
    }
    return false;
}

#define SHORT_VARINT_MAX_SIZE 4

/* For a caller that knows that so many bytes are there. Returns false for a longer number. */
static inline bool varint_get_short(const uint8_t **at, uint32_t *ret) {
    uint32_t word;
    memcpy(&word, *at, sizeof(word));
    word = GUINT32_FROM_LE(word);
    if (G_LIKELY(~word & 0x8080)) {
        uint32_t more = word >> 7 & 1;
        *ret = (word & 0x7f) | (word >> 1 & 0x3f80 & -more);
        *at += 1 + more;
        return true;
    }

    uint32_t more = word >> 23 & 1;
    *ret = (word & 0x7f) | (word >> 1 & 0x3f80) | (word >> 2 & 0x1fc000) | (word >> 3 & 0xfe00000 & -more);
    *at += 3 + more;
    return ~word & 0x80800000;
}

static inline uint64_t zigzag_encode(int64_t value) {
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static inline int64_t zigzag_decode(uint64_t value) {
    return (int64_t)(value >> 1 ^ -(value & 1));
}
