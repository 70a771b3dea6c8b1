/* Parquet's numbers are little-endian, as are those of every machine that we run on. */
#include "daemon/lib/export/parquet/encodings.h"

#include "daemon/lib/base/varint.h"

#define DELTA_BLOCK 128
#define MINIBLOCKS 4
#define MINIBLOCK (DELTA_BLOCK / MINIBLOCKS)
#define MAX_PACKED_WIDTH 56 /* With up to seven bits left from the value before, this fills a word. */
#define HEADER_ROOM (4 * VARINT_MAX_SIZE)

/* Returns room for `size` more bytes. keep() says how many were used. */
static uint8_t *reserve(GString *body, size_t size) {
    size_t used = body->len;
    return (uint8_t *)g_string_set_size(body, used + size + HEADER_ROOM)->str + used;
}

static void keep(GString *body, const uint8_t *end) {
    g_string_truncate(body, (const char *)end - body->str);
}

void parquet_append_plain(GString *body, const Value *value) {
    if (value->type == VALUE_STRING) {
        g_string_append_len(body, (const char *)&value->size, sizeof(value->size));
        g_string_append_len(body, value->bytes, value->size);
    } else {
        g_string_append_len(body, (const char *)&value->natural, sizeof(value->natural));
    }
}

/* The RLE hybrid has two kinds of run: one value repeated, or groups of eight packed values. */
static uint8_t *start_repeat(uint8_t *at, size_t count) {
    return varint_put(at, count << 1);
}

static uint8_t *start_groups(uint8_t *at, size_t count) {
    return varint_put(at, (count + 7) / 8 << 1 | 1);
}

void parquet_append_presence(GString *body, const uint8_t *bits, size_t n_present, size_t n_rows) {
    uint8_t *start = reserve(body, n_rows / 8), *at = start + sizeof(uint32_t);
    if (n_present == 0 || n_present == n_rows) {
        at = start_repeat(at, n_rows);
        *at++ = n_present > 0;
    } else {
        at = mempcpy(start_groups(at, n_rows), bits, (n_rows + 7) / 8);
    }
    memcpy(start, &(uint32_t){ at - start - sizeof(uint32_t) }, sizeof(uint32_t));
    keep(body, at);
}

/* Indexes take whole bytes, because zstd finds their patterns and frequencies only by the byte. */
void parquet_append_indexes(GString *body, const uint32_t *indexes, size_t count) {
    uint32_t any_bits = 0, differences = 0;
    for (size_t i = 0; i < count; i++) {
        any_bits |= indexes[i];
        differences |= indexes[i] ^ indexes[0];
    }
    size_t width = (g_bit_storage(any_bits) + 7) / 8;
    uint8_t *at = reserve(body, (count + 8) * width);
    *at++ = width * 8;
    if (differences == 0)
        return keep(body, mempcpy(start_repeat(at, count), indexes, width));

    at = start_groups(at, count);
    for (size_t i = 0; i < count; i++, at += width)
        memcpy(at, &indexes[i], sizeof(*indexes));
    size_t padding = -count % 8 * width;
    keep(body, (uint8_t *)memset(at, 0, padding) + padding);
}

/* Stores a whole word at each step, so it needs a word of room beyond its result. */
static uint8_t *pack_miniblock(uint8_t *at, const uint64_t *values, unsigned width) {
    if (width % 8 == 0) {
        for (unsigned i = 0; i < MINIBLOCK; i++, at += width / 8)
            memcpy(at, &values[i], sizeof(*values));
        return at;
    }
    uint64_t word = 0;
    for (unsigned i = 0, n_bits = 0; i < MINIBLOCK; i++) {
        word |= values[i] << n_bits;
        n_bits += width;
        memcpy(at, &word, sizeof(word));
        at += n_bits / 8;
        word >>= n_bits & ~7U;
        n_bits %= 8;
    }
    return at;
}

static unsigned choose_width(uint64_t any_bits) {
    unsigned width = any_bits ? g_bit_storage(any_bits) : 0;
    return width <= MAX_PACKED_WIDTH ? width : 64;
}

/* numbers[-1] is the number before the block. Differences wrap around, as the format specifies. */
static uint8_t *put_delta_block(uint8_t *at, const int64_t *numbers, size_t count) {
    uint64_t deltas[DELTA_BLOCK];
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        deltas[i] = (uint64_t)numbers[i] - (uint64_t)(numbers - 1)[i];
        least = MIN(least, (int64_t)deltas[i]);
    }
    for (size_t i = count; i < DELTA_BLOCK; i++)
        deltas[i] = least;

    uint8_t *widths = varint_put(at, zigzag_encode(least));
    at = widths + MINIBLOCKS;
    for (uint64_t *miniblock = deltas; miniblock < deltas + DELTA_BLOCK; miniblock += MINIBLOCK) {
        uint64_t any_bits = 0;
        for (unsigned i = 0; i < MINIBLOCK; i++)
            any_bits |= miniblock[i] -= least;
        *widths = choose_width(any_bits);
        at = pack_miniblock(at, miniblock, *widths++);
    }
    return at;
}

void parquet_append_deltas(GString *body, const int64_t *numbers, size_t count) {
    size_t block_room = VARINT_MAX_SIZE + MINIBLOCKS + DELTA_BLOCK * sizeof(*numbers);
    uint8_t *at = reserve(body, (count / DELTA_BLOCK + 1) * block_room);
    at = varint_put(varint_put(varint_put(at, DELTA_BLOCK), MINIBLOCKS), count);
    at = varint_put(at, zigzag_encode(numbers[0]));
    for (size_t done = 1; done < count; done += DELTA_BLOCK)
        at = put_delta_block(at, numbers + done, MIN(count - done, DELTA_BLOCK));
    keep(body, at);
}
