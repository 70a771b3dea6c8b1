/*
 * Sorts a chunk's bytes into columns before compression. Tags repeat and times are noise, so when they are
 * mixed, each spoils the other's compression. Apart, they take little more than half the room.
 * docs/formats.md gives the bytes.
 */
#pragma once

#include "daemon/lib/capture/chunk.h"

typedef enum Column {
    COLUMN_TAGS,
    COLUMN_BEGINS,  /* the first byte of each begin's delta */
    COLUMN_ENDS,    /* the first byte of each end */
    COLUMN_CARRIES, /* the further bytes of both */
    COLUMN_OTHERS,  /* all other events, as they were */
    N_COLUMNS,
} Column;

/* This is followed by the columns. */
typedef struct ColumnSizes {
    uint32_t of[N_COLUMNS];
} ColumnSizes;

/* The chunk may hold any bytes. The caller frees the result. */
ColumnSizes *columns_split(const Chunk *chunk);
/* `to` needs room for `size` bytes. Returns the size of the chunk's data, or -1 if the input is malformed. */
ptrdiff_t columns_join(const uint8_t *columns, size_t size, uint8_t *to);
