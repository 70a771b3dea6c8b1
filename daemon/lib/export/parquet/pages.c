#include "daemon/lib/export/parquet/pages.h"

#include <zstd.h>

#include "daemon/lib/export/parquet/encodings.h"
#include "daemon/lib/export/parquet/thrift.h"

#define ZSTD_LEVEL 1
/* Packed integers are close to noise. A negative level skips the entropy coding, and only finds repeats. */
#define ZSTD_LEVEL_FOR_DELTAS (-20)

/* The values of `enum PageType` in parquet.thrift. */
enum {
    DATA_PAGE = 0,
    DICTIONARY_PAGE = 2,
};

struct PageEncoder {
    ZSTD_CCtx *compressor;
    GString *body, *compressed;
    uint8_t bits[PAGE_ROWS / 8];
};

PageEncoder *page_encoder_new(void) {
    return g_memdup2(&(PageEncoder){ ZSTD_createCCtx(), g_string_new(NULL), g_string_new(NULL) },
                     sizeof(PageEncoder));
}

void page_encoder_free(PageEncoder *encoder) {
    if (!encoder)
        return;
    ZSTD_freeCCtx(encoder->compressor);
    g_string_free(encoder->body, true);
    g_string_free(encoder->compressed, true);
    g_free(encoder);
}

void column_pages_reset(ColumnPages *pages) {
    *pages = (ColumnPages){ g_string_truncate(pages->bytes, 0), .min = INT64_MAX, .max = INT64_MIN };
}

ColumnPages *column_pages_new(unsigned n_columns) {
    ColumnPages *pages = g_new(ColumnPages, n_columns);
    for (unsigned i = 0; i < n_columns; i++) {
        pages[i].bytes = g_string_new(NULL);
        column_pages_reset(&pages[i]);
    }
    return pages;
}

void column_pages_free(ColumnPages *pages, unsigned n_columns) {
    for (unsigned i = 0; i < n_columns; i++)
        g_string_free(pages[i].bytes, true);
    g_free(pages);
}

void column_pages_append(ColumnPages *pages, const ColumnPages *more) {
    g_string_append_len(pages->bytes, more->bytes->str, (gssize)more->bytes->len);
    pages->plain_size += more->plain_size;
    pages->n_nulls += more->n_nulls;
    pages->min = MIN(pages->min, more->min);
    pages->max = MAX(pages->max, more->max);
}

/* Makes `pages` one page with this body. The numbers are those of the fields of PageHeader. */
static void put_page(PageEncoder *encoder, const GString *body, int type, size_t count,
                     ParquetEncoding encoding, ColumnPages *pages) {
    GString *compressed = g_string_set_size(encoder->compressed, ZSTD_compressBound(body->len));
    size_t size =
        encoder->compressor
            ? ZSTD_compressCCtx(encoder->compressor, compressed->str, compressed->len, body->str, body->len,
                                encoding == PARQUET_DELTA ? ZSTD_LEVEL_FOR_DELTAS : ZSTD_LEVEL)
            : SIZE_MAX;
    if (ZSTD_isError(size))
        g_error("failed to allocate memory for zstd");

    Thrift header = { pages->bytes };
    thrift_i32(&header, 1, type);
    thrift_i32(&header, 2, (int32_t)body->len);
    thrift_i32(&header, 3, (int32_t)size);
    thrift_struct(&header, type == DATA_PAGE ? 5 : 7);
    thrift_i32(&header, 1, (int32_t)count);
    thrift_i32(&header, 2, encoding);
    if (type == DATA_PAGE) {
        thrift_i32(&header, 3, PARQUET_RLE);
        thrift_i32(&header, 4, PARQUET_RLE);
    }
    thrift_end(&header);
    thrift_end(&header);
    pages->plain_size = pages->bytes->len + body->len;
    g_string_append_len(pages->bytes, compressed->str, (gssize)size);
}

void page_encode_dictionary(PageEncoder *encoder, const GString *plain, size_t count, ColumnPages *pages) {
    put_page(encoder, plain, DICTIONARY_PAGE, count, PARQUET_PLAIN, pages);
}

static void find_range(ColumnPages *pages, const int64_t *numbers, size_t count) {
    int64_t min = INT64_MAX, max = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        min = MIN(min, numbers[i]);
        max = MAX(max, numbers[i]);
    }
    pages->min = min;
    pages->max = max;
}

/* Moves the numbers that are not null to the front, and returns their count. */
static size_t remove_nulls(int64_t *numbers, size_t n_rows, uint8_t *bits) {
    size_t count = 0;
    memset(bits, 0xff, PAGE_ROWS / 8);
    for (size_t i = 0; i < n_rows; i++) {
        if (numbers[i] == SQL_NULL_NUMBER)
            bits[i / 8] &= ~(1 << i % 8);
        else
            numbers[count++] = numbers[i];
    }
    return count;
}

static ParquetEncoding encode_numbers(PageEncoder *encoder, int64_t *numbers, size_t n_rows,
                                      ColumnPages *pages) {
    size_t count = n_rows;
    find_range(pages, numbers, count);
    if (pages->min == SQL_NULL_NUMBER) {
        count = remove_nulls(numbers, n_rows, encoder->bits);
        find_range(pages, numbers, count);
    }
    pages->n_nulls = n_rows - count;
    parquet_append_presence(encoder->body, encoder->bits, count, n_rows);
    if (count == 0)
        return PARQUET_PLAIN;
    parquet_append_deltas(encoder->body, numbers, count);
    return PARQUET_DELTA;
}

static void encode_flags(PageEncoder *encoder, const RowBatch *batch, uint32_t mask) {
    memset(encoder->bits, 0, sizeof(encoder->bits));
    for (size_t i = 0; batch->any_flags & mask && i < batch->n_rows; i++)
        encoder->bits[i / 8] |= !!(batch->flags[i] & mask) << i % 8;
    g_string_append_len(encoder->body, (const char *)encoder->bits, (gssize)(batch->n_rows + 7) / 8);
}

static void encode_details(PageEncoder *encoder, const SqlColumn *column, const DetailCells *cells,
                           size_t n_rows, ColumnPages *pages) {
    if (column->type == SQL_INTEGER)
        find_range(pages, (const int64_t *)cells->plain->str, cells->count);
    pages->n_nulls = n_rows - cells->count;
    parquet_append_presence(encoder->body, cells->presence, cells->count, n_rows);
    g_string_append_len(encoder->body, cells->plain->str, (gssize)cells->plain->len);
}

static void encode_column(PageEncoder *encoder, const SqlColumn *column, RowBatch *batch, unsigned position) {
    ColumnPages *pages = &batch->pages[position];
    ParquetEncoding encoding = PARQUET_PLAIN;
    g_string_truncate(encoder->body, 0);
    if (column->source == SQL_FROM_KEY) {
        parquet_append_indexes(encoder->body, batch->keys[column->index], batch->n_rows);
        encoding = PARQUET_DICTIONARY;
    } else if (column->source == SQL_FROM_NUMBER) {
        encoding = encode_numbers(encoder, batch->numbers[column->index], batch->n_rows, pages);
    } else if (column->source == SQL_FROM_FLAGS) {
        encode_flags(encoder, batch, column->index);
    } else {
        encode_details(encoder, column, &batch->details[position], batch->n_rows, pages);
    }
    put_page(encoder, encoder->body, DATA_PAGE, batch->n_rows, encoding, pages);
}

/* Columns of the same key differ only in their dictionaries, so they share one encoding of the indexes. */
void page_encode_batch(PageEncoder *encoder, const SqlTable *table, RowBatch *batch) {
    const ColumnPages *by_key[N_SQL_KEYS] = { NULL };
    for (unsigned i = 0; i < table->n_columns; i++) {
        const SqlColumn *column = &table->columns[i];
        bool is_keyed = column->source == SQL_FROM_KEY;
        column_pages_reset(&batch->pages[i]);
        if (is_keyed && by_key[column->index])
            column_pages_append(&batch->pages[i], by_key[column->index]);
        else
            encode_column(encoder, column, batch, i);
        if (is_keyed)
            by_key[column->index] = &batch->pages[i];
    }
}
