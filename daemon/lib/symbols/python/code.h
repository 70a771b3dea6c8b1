/* What we keep of a code object: its names, and the table that gives each instruction's line. */
#pragma once

#include "daemon/lib/symbols/python/memory.h"

/* These fields of the code object tell it from a later one at the same address. */
typedef struct PythonCodeKey {
    uint64_t name, file, line_table, first_line, n_instructions;
} PythonCodeKey;

typedef struct PythonCode {
    char *name; /* This is "module.qualified_name", with the module named after the file. */
    char *file;
    GBytes *line_table;
    PythonCodeKey key;
    int64_t checked_us;
    int64_t
        last_index; /* Most frames wait at the same call in sample after sample, so the last line is kept. */
    unsigned last_line;
    bool is_shim; /* The interpreter made the code for its own use, and tracebacks leave it out. */
} PythonCode;

/* Returns false unless the address holds a code object. */
bool python_code_read_key(const PythonMemory *memory, uint64_t address, PythonCodeKey *ret);
PythonCode *python_code_new(const PythonMemory *memory, const PythonCodeKey *key);
void python_code_free(PythonCode *code);
/* Returns the line of the instruction with this index. */
unsigned python_code_line(PythonCode *code, int64_t index);
