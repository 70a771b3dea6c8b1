/* The encodings of Parquet's Encodings.md that we use. Each function appends to the body of a page. */
#pragma once

#include "daemon/lib/capture/event.h"

/* The values of `enum Encoding` in parquet.thrift. */
typedef enum ParquetEncoding {
    PARQUET_PLAIN = 0,
    PARQUET_RLE = 3,
    PARQUET_DELTA = 5,
    PARQUET_DICTIONARY = 8,
} ParquetEncoding;

/* Appends an integer, a double or a text. */
void parquet_append_plain(GString *body, const Value *value);
/* Appends which of the rows are not null. The bits are read only if some are and some are not. */
void parquet_append_presence(GString *body, const uint8_t *bits, size_t n_present, size_t n_rows);
/* Appends at least one index into a dictionary. */
void parquet_append_indexes(GString *body, const uint32_t *indexes, size_t count);
/* Appends at least one integer, as DELTA_BINARY_PACKED. */
void parquet_append_deltas(GString *body, const int64_t *numbers, size_t count);
