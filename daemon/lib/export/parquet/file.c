/* The numbers given to thrift_*() are those of the fields in parquet.thrift. Comments name its structs. */
#include "daemon/lib/export/parquet/file.h"

#include "daemon/lib/export/parquet/encodings.h"
#include "daemon/lib/export/parquet/thrift.h"

#define MAGIC "PAR1"
#define CODEC_ZSTD 6
#define CONVERTED_UTF8 0
#define CONVERTED_TIMESTAMP_MICROS 10
#define MAX_STATISTIC_SIZE 256

/* The values of `enum Type`. */
static const int physical_types[] = {
    [SQL_BOOLEAN] = 0, [SQL_INTEGER] = 2, [SQL_TIME] = 2, [SQL_REAL] = 5, [SQL_TEXT] = 6
};

struct ParquetFile {
    Output *output;
    const SqlTable *table;
    PageEncoder *encoder;
    ColumnPages *columns; /* The pages of the open row group. */
    int64_t offset, n_rows, n_group_rows;
    GString *groups; /* The footer's entries for the row groups so far. */
    size_t n_groups;
};

static void put(ParquetFile *file, const void *data, size_t size) {
    output_write(file->output, data, size);
    file->offset += (int64_t)size;
}

ParquetFile *parquet_file_new(Output *output, const SqlTable *table) {
    ParquetFile *file = g_new(ParquetFile, 1);
    *file = (ParquetFile){ output, table, page_encoder_new(), column_pages_new(table->n_columns),
                           .groups = g_string_new(NULL) };
    put(file, MAGIC, strlen(MAGIC));
    return file;
}

void parquet_file_free(ParquetFile *file) {
    if (!file)
        return;
    page_encoder_free(file->encoder);
    column_pages_free(file->columns, file->table->n_columns);
    g_string_free(file->groups, true);
    g_free(file);
}

/* What a column's dictionary holds. A column without one has a count of 0. */
typedef struct DictionaryRange {
    size_t count;
    Value min, max;
} DictionaryRange;

static int compare_values(const Value *a, const Value *b) {
    if (a->type == VALUE_INT)
        return (a->integer > b->integer) - (a->integer < b->integer);
    return memcmp(a->bytes, b->bytes, MIN(a->size, b->size)) ?: (a->size > b->size) - (a->size < b->size);
}

static DictionaryRange read_dictionary(const SqlColumn *column, const GString *plain) {
    DictionaryRange range = { 0 };
    for (const char *at = plain->str; at < plain->str + plain->len; range.count++) {
        Value value = { column->type == SQL_TEXT ? VALUE_STRING : VALUE_INT };
        if (value.type == VALUE_STRING) {
            memcpy(&value.size, at, sizeof(value.size));
            value.bytes = at + sizeof(value.size);
            at = value.bytes + value.size;
        } else {
            memcpy(&value.integer, at, sizeof(value.integer));
            at += sizeof(value.integer);
        }
        if (range.count == 0 || compare_values(&value, &range.min) < 0)
            range.min = value;
        if (range.count == 0 || compare_values(&value, &range.max) > 0)
            range.max = value;
    }
    return range;
}

static void describe_range(Thrift *footer, const ColumnPages *pages, DictionaryRange range) {
    int64_t min = range.count > 0 ? range.min.integer : pages->min,
            max = range.count > 0 ? range.max.integer : pages->max;
    thrift_struct(footer, 12); /* Statistics */
    thrift_i64(footer, 3, (int64_t)pages->n_nulls);
    if (range.min.type != VALUE_STRING && min <= max) {
        thrift_binary(footer, 5, &max, sizeof(max));
        thrift_binary(footer, 6, &min, sizeof(min));
    } else if (range.min.type == VALUE_STRING && MAX(range.min.size, range.max.size) <= MAX_STATISTIC_SIZE) {
        thrift_binary(footer, 5, range.max.bytes, range.max.size);
        thrift_binary(footer, 6, range.min.bytes, range.min.size);
    }
    thrift_end(footer);
}

static void describe_encodings(Thrift *footer, const SqlColumn *column) {
    bool is_plain = column->source != SQL_FROM_KEY && column->source != SQL_FROM_NUMBER;
    thrift_list(footer, 2, THRIFT_I32, is_plain ? 2 : 3);
    thrift_i32(footer, THRIFT_ELEMENT, PARQUET_PLAIN);
    thrift_i32(footer, THRIFT_ELEMENT, PARQUET_RLE);
    if (!is_plain)
        thrift_i32(footer, THRIFT_ELEMENT,
                   column->source == SQL_FROM_KEY ? PARQUET_DICTIONARY : PARQUET_DELTA);
}

/* Returns the size that the column has before compression. */
static int64_t write_column(ParquetFile *file, Thrift *footer, const SqlColumn *column,
                            const ColumnPages *pages, const GString *dictionary) {
    int64_t start = file->offset;
    DictionaryRange range = read_dictionary(column, dictionary);
    g_autoptr(GString) bytes = g_string_new(NULL);
    ColumnPages first = { bytes };
    if (range.count > 0)
        page_encode_dictionary(file->encoder, dictionary, range.count, &first);
    put(file, bytes->str, bytes->len);
    put(file, pages->bytes->str, pages->bytes->len);

    thrift_struct(footer, THRIFT_ELEMENT); /* ColumnChunk */
    thrift_i64(footer, 2, 0);
    thrift_struct(footer, 3); /* ColumnMetaData */
    thrift_i32(footer, 1, physical_types[column->type]);
    describe_encodings(footer, column);
    thrift_list(footer, 3, THRIFT_BINARY, 1);
    thrift_text(footer, THRIFT_ELEMENT, column->name);
    thrift_i32(footer, 4, CODEC_ZSTD);
    thrift_i64(footer, 5, file->n_group_rows);
    thrift_i64(footer, 6, (int64_t)(first.plain_size + pages->plain_size));
    thrift_i64(footer, 7, file->offset - start);
    thrift_i64(footer, 9, start + (int64_t)bytes->len);
    if (range.count > 0)
        thrift_i64(footer, 11, start);
    describe_range(footer, pages, range);
    thrift_end(footer);
    thrift_end(footer);
    return (int64_t)(first.plain_size + pages->plain_size);
}

static void write_group(ParquetFile *file, const GPtrArray *dictionaries) {
    Thrift footer = { file->groups }; /* RowGroup */
    int64_t plain_size = 0;
    thrift_list(&footer, 1, THRIFT_STRUCT, file->table->n_columns);
    for (unsigned i = 0; i < file->table->n_columns; i++) {
        plain_size +=
            write_column(file, &footer, &file->table->columns[i], &file->columns[i], dictionaries->pdata[i]);
        column_pages_reset(&file->columns[i]);
    }
    thrift_i64(&footer, 2, plain_size);
    thrift_i64(&footer, 3, file->n_group_rows);
    thrift_end(&footer);
    file->n_groups++;
    file->n_rows += file->n_group_rows;
    file->n_group_rows = 0;
}

void parquet_file_add(ParquetFile *file, const RowBatch *batch) {
    for (unsigned i = 0; i < file->table->n_columns; i++)
        column_pages_append(&file->columns[i], &batch->pages[i]);
    file->n_group_rows += (int64_t)batch->n_rows;
    if (batch->dictionaries)
        write_group(file, batch->dictionaries);
}

/* Thrift writes a union's choice as a field that holds an empty struct. */
static void choose(Thrift *footer, unsigned field, unsigned choice) {
    thrift_struct(footer, field);
    thrift_struct(footer, choice);
    thrift_end(footer);
    thrift_end(footer);
}

static void describe_column(Thrift *footer, const SqlColumn *column) {
    thrift_struct(footer, THRIFT_ELEMENT); /* SchemaElement */
    thrift_i32(footer, 1, physical_types[column->type]);
    thrift_i32(footer, 3,
               column->source == SQL_FROM_NUMBER || column->source == SQL_FROM_DETAIL); /* Optional. */
    thrift_text(footer, 4, column->name);
    if (column->type == SQL_TEXT) {
        thrift_i32(footer, 6, CONVERTED_UTF8);
        choose(footer, 10, 1); /* LogicalType: STRING */
    } else if (column->type == SQL_TIME) {
        thrift_i32(footer, 6, CONVERTED_TIMESTAMP_MICROS);
        thrift_struct(footer, 10); /* LogicalType */
        thrift_struct(footer, 8);  /* TimestampType */
        thrift_true(footer, 1);    /* isAdjustedToUTC */
        choose(footer, 2, 2);      /* TimeUnit: MICROS */
        thrift_end(footer);
        thrift_end(footer);
    }
    thrift_end(footer);
}

static void describe_schema(Thrift *footer, const SqlTable *table) {
    thrift_list(footer, 2, THRIFT_STRUCT, table->n_columns + 1);
    thrift_struct(footer, THRIFT_ELEMENT); /* The root's SchemaElement */
    thrift_text(footer, 4, table->name);
    thrift_i32(footer, 5, (int32_t)table->n_columns);
    thrift_end(footer);
    for (unsigned i = 0; i < table->n_columns; i++)
        describe_column(footer, &table->columns[i]);
}

void parquet_file_finish(ParquetFile *file, const GPtrArray *pairs) {
    g_autoptr(GString) bytes = g_string_new(NULL);
    Thrift footer = { bytes }; /* FileMetaData */
    thrift_i32(&footer, 1, 1);
    describe_schema(&footer, file->table);
    thrift_i64(&footer, 3, file->n_rows);
    thrift_list(&footer, 4, THRIFT_STRUCT, file->n_groups);
    g_string_append_len(bytes, file->groups->str, (gssize)file->groups->len);

    thrift_list(&footer, 5, THRIFT_STRUCT, pairs->len / 2);
    for (guint i = 0; i < pairs->len; i += 2) {
        thrift_struct(&footer, THRIFT_ELEMENT); /* KeyValue */
        thrift_text(&footer, 1, pairs->pdata[i]);
        thrift_text(&footer, 2, pairs->pdata[i + 1]);
        thrift_end(&footer);
    }
    thrift_text(&footer, 6, "traced version " TRACED_VERSION);
    /* Readers ignore the statistics of a column whose order is not stated. */
    thrift_list(&footer, 7, THRIFT_STRUCT, file->table->n_columns);
    for (unsigned i = 0; i < file->table->n_columns; i++)
        choose(&footer, THRIFT_ELEMENT, 1); /* ColumnOrder: TYPE_ORDER */
    thrift_end(&footer);

    put(file, bytes->str, bytes->len);
    put(file, &(uint32_t){ bytes->len }, sizeof(uint32_t));
    put(file, MAGIC, strlen(MAGIC));
}
