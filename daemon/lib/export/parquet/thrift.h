/* Writes Thrift's compact protocol, in which Parquet has its page headers and its footer. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define THRIFT_MAX_DEPTH 8

typedef enum ThriftType {
    THRIFT_TRUE = 1,
    THRIFT_I32 = 5,
    THRIFT_I64 = 6,
    THRIFT_BINARY = 8,
    THRIFT_LIST = 9,
    THRIFT_STRUCT = 12,
} ThriftType;

/* It starts inside a struct, which the last thrift_end() closes. */
typedef struct Thrift {
    GString *bytes;
    unsigned depth;
    uint8_t last_fields[THRIFT_MAX_DEPTH];
} Thrift;

/* Each takes a field's number, or THRIFT_ELEMENT. A struct's numbers must rise, by at most 15 at a time. */
#define THRIFT_ELEMENT 0
void thrift_true(Thrift *thrift, unsigned field);
void thrift_i32(Thrift *thrift, unsigned field, int32_t value);
void thrift_i64(Thrift *thrift, unsigned field, int64_t value);
void thrift_binary(Thrift *thrift, unsigned field, const void *data, size_t size);
void thrift_text(Thrift *thrift, unsigned field, const char *text);
/* The elements follow. */
void thrift_list(Thrift *thrift, unsigned field, ThriftType type, size_t n_elements);
void thrift_struct(Thrift *thrift, unsigned field);
void thrift_end(Thrift *thrift);
