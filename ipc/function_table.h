/*
 * What the function-names helper writes for a traced process: a header, the rows in order of address, and
 * their texts, each with its terminator. Texts are named by their offset in the table; 0 is none.
 */
#pragma once

#include <stdint.h>

#define FUNCTION_TABLE_MAGIC UINT64_C(0x3173636e75666474)

typedef struct FunctionRow {
    uint64_t address; /* as linked */
    uint32_t size;
    uint32_t name, file, line;
} FunctionRow;

typedef struct FunctionTable {
    uint64_t magic;
    uint64_t size; /* of the whole table, so that a truncated table is refused */
    uint64_t n_rows;
    FunctionRow rows[];
} FunctionTable;
