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

/* This form suits a number that nearly always takes one byte. */
static inline uint8_t *varint_put_small(uint8_t *at, uint64_t value) {
    if (G_UNLIKELY(value >= 0x80))
        return varint_put(at, value);
    *at = (uint8_t)value;
    return at + 1;
}

/* This form suits numbers of any length.
 * It has no loop, but may write up to eight bytes whatever the length. */
static inline uint8_t *varint_put_wide(uint8_t *at, uint64_t value) {
    if (G_UNLIKELY(value >> 56))
        return varint_put(at, value);
    value = (value & 0xfffffff) | value >> 28 << 32;
    value += 3 * (value & UINT64_C(0x0fffc0000fffc000));
    value += value & UINT64_C(0x3f803f803f803f80);
    unsigned top_bit = 63 - __builtin_clzll(value | 1);
    value = GUINT64_TO_LE(value | (((UINT64_C(1) << top_bit) - 1) & UINT64_C(0x8080808080808080)));
    memcpy(at, &value, sizeof(value));
    return at + 1 + top_bit / 8;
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

/* The caller knows that SHORT_VARINT_MAX_SIZE bytes are there. Returns false for a longer number. */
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

/* This does the same for a number that nearly always takes one byte,
 * where a branch lets the CPU run ahead. */
static inline bool varint_get_small(const uint8_t **at, uint32_t *ret) {
    if (G_UNLIKELY(**at & 0x80))
        return varint_get_short(at, ret);
    *ret = *(*at)++;
    return true;
}

/* The caller knows that eight bytes are there. Returns false for a longer number. */
static inline bool varint_get_wide(const uint8_t **at, uint64_t *ret) {
    uint64_t word;
    memcpy(&word, *at, sizeof(word));
    word = GUINT64_FROM_LE(word);
    uint64_t stops = ~word & UINT64_C(0x8080808080808080);
    if (G_UNLIKELY(stops == 0))
        return false;
    word &= (stops - 1) & ~stops;
    word = (word & UINT64_C(0x007f007f007f007f)) | (word & UINT64_C(0x7f007f007f007f00)) >> 1;
    word = (word & UINT64_C(0x00003fff00003fff)) | (word & UINT64_C(0x3fff00003fff0000)) >> 2;
    *ret = (word & 0xfffffff) | word >> 32 << 28;
    *at += 1 + __builtin_ctzll(stops) / 8;
    return true;
}

static inline uint64_t zigzag_encode(int64_t value) {
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static inline int64_t zigzag_decode(uint64_t value) {
    return (int64_t)(value >> 1 ^ -(value & 1));
}
