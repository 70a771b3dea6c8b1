/* Hashing and comparing names, most of which are short. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* The first and last bytes of a text, which for up to 16 are all of it. */
typedef struct Ends {
    uint64_t first, last;
} Ends;

#define LOAD_AS(type, at)                                                                                    \
    ({                                                                                                       \
        type value_;                                                                                         \
        memcpy(&value_, at, sizeof(value_));                                                                 \
        value_;                                                                                              \
    })

static inline Ends ends_of(const char *text, size_t length) {
    if (length >= 8)
        return (Ends){ LOAD_AS(uint64_t, text), LOAD_AS(uint64_t, text + length - 8) };
    if (length >= 4)
        return (Ends){ LOAD_AS(uint32_t, text), LOAD_AS(uint32_t, text + length - 4) };
    if (length > 0)
        return (Ends){ (uint8_t)text[0] << 8 | (uint8_t)text[length / 2], (uint8_t)text[length - 1] };
    return (Ends){ 0, 0 };
}

static inline bool same_text(const char *a, const char *b, size_t length) {
    if (length > sizeof(Ends))
        return memcmp(a, b, length) == 0;
    Ends left = ends_of(a, length), right = ends_of(b, length);
    return ((left.first ^ right.first) | (left.last ^ right.last)) == 0;
}

static inline uint32_t hash_text(const char *text, size_t length, uint64_t hash) {
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    for (size_t i = 8; i + 8 < length; i += 8)
        hash = (hash ^ hash >> 32 ^ LOAD_AS(uint64_t, text + i)) * odd;
    Ends ends = ends_of(text, length);
    hash = (hash ^ ends.first) * odd;
    return ((hash ^ hash >> 32) + ends.last) * odd >> 32;
}

/* The bucket comes from the top bits, because only those bits of a product depend on a name's last bytes. */
static inline uint32_t hash_bucket(uint32_t hash, uint32_t n_buckets) {
    return (uint64_t)hash * n_buckets >> 32;
}
