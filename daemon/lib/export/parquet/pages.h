/* Encodes a batch of rows as one compressed Parquet page for each column. This runs on any thread. */
#pragma once

#include "daemon/lib/sql/schema.h"

#define PAGE_ROWS 16384
/* Arrays whose size is a power of two would put all of a row's fields in one set of the CPU's cache. */
#define PAGE_SKEW 16

/* Pages of one column, with their headers, and what the footer says about them. */
typedef struct ColumnPages {
    GString *bytes;
    uint64_t plain_size, n_nulls;
    int64_t min, max; /* Of an integer column. There is no value while min is above max. */
} ColumnPages;

/* The cells of a column that comes from a detail. */
typedef struct DetailCells {
    GString *plain;
    size_t count;
    uint8_t presence[PAGE_ROWS / 8];
} DetailCells;

typedef struct RowBatch {
    size_t n_rows;
    /* The rows' fields by column. A key is an index into the row group's dictionaries for that key. */
    uint32_t keys[N_SQL_KEYS][PAGE_ROWS + PAGE_SKEW];
    int64_t numbers[N_SQL_NUMBERS][PAGE_ROWS + PAGE_SKEW];
    uint32_t flags[PAGE_ROWS];
    uint32_t any_flags;   /* The flags of all rows together. */
    DetailCells *details; /* By column. */

    ColumnPages *pages; /* The result, by column. */
    GPtrArray
        *dictionaries; /* The last batch of a row group has a GString of plain values for each column. */
} RowBatch;

/* The buffers and the compressor of one thread. */
typedef struct PageEncoder PageEncoder;

PageEncoder *page_encoder_new(void);
void page_encoder_free(PageEncoder *encoder);
/* It may overwrite the batch's rows. */
void page_encode_batch(PageEncoder *encoder, const SqlTable *table, RowBatch *batch);
void page_encode_dictionary(PageEncoder *encoder, const GString *plain, size_t count, ColumnPages *pages);

ColumnPages *column_pages_new(unsigned n_columns);
void column_pages_free(ColumnPages *pages, unsigned n_columns);
void column_pages_reset(ColumnPages *pages);
void column_pages_append(ColumnPages *pages, const ColumnPages *more);
