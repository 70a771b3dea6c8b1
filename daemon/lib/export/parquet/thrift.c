#include "daemon/lib/export/parquet/thrift.h"

#include "daemon/lib/base/varint.h"

#define LONG_LIST 15

static void append_varint(Thrift *thrift, uint64_t value) {
    uint8_t bytes[2 * VARINT_MAX_SIZE];
    g_string_append_len(thrift->bytes, (const char *)bytes, varint_put(bytes, value) - bytes);
}

static void append_header(Thrift *thrift, unsigned field, ThriftType type) {
    if (field == THRIFT_ELEMENT)
        return;
    g_string_append_c(thrift->bytes, (char)((field - thrift->last_fields[thrift->depth]) << 4 | type));
    thrift->last_fields[thrift->depth] = field;
}

void thrift_true(Thrift *thrift, unsigned field) {
    append_header(thrift, field, THRIFT_TRUE);
}

void thrift_i32(Thrift *thrift, unsigned field, int32_t value) {
    append_header(thrift, field, THRIFT_I32);
    append_varint(thrift, zigzag_encode(value));
}

void thrift_i64(Thrift *thrift, unsigned field, int64_t value) {
    append_header(thrift, field, THRIFT_I64);
    append_varint(thrift, zigzag_encode(value));
}

void thrift_binary(Thrift *thrift, unsigned field, const void *data, size_t size) {
    append_header(thrift, field, THRIFT_BINARY);
    append_varint(thrift, size);
    g_string_append_len(thrift->bytes, data, (gssize)size);
}

void thrift_text(Thrift *thrift, unsigned field, const char *text) {
    thrift_binary(thrift, field, text, strlen(text));
}

void thrift_list(Thrift *thrift, unsigned field, ThriftType type, size_t n_elements) {
    append_header(thrift, field, THRIFT_LIST);
    g_string_append_c(thrift->bytes, (char)(MIN(n_elements, LONG_LIST) << 4 | type));
    if (n_elements >= LONG_LIST)
        append_varint(thrift, n_elements);
}

void thrift_struct(Thrift *thrift, unsigned field) {
    append_header(thrift, field, THRIFT_STRUCT);
    thrift->last_fields[++thrift->depth] = 0;
}

void thrift_end(Thrift *thrift) {
    g_string_append_c(thrift->bytes, 0);
    thrift->depth--;
}
