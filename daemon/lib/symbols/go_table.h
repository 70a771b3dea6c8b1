/*
 * The table of functions that Go's runtime keeps for its own tracebacks, in the section .gopclntab. Stripping
 * leaves it. This reads the formats of Go 1.16 and later, for 64-bit machines.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct GoTable GoTable;

/* The bytes must outlive the table. Returns NULL if they are no such table.
 * `text_address` is that of .text. */
GoTable *go_table_new(const uint8_t *bytes, size_t size, uint64_t text_address);
void go_table_free(GoTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GoTable, go_table_free)

/* What the table says of one address. The strings are the table's. */
typedef struct GoPlace {
    uint64_t entry;
    const char *function, *file; /* The file may be NULL. */
    unsigned line;
    int64_t
        frame_size; /* The function has lowered the stack pointer by so much. It is negative if unknown. */
    bool is_root;   /* Nothing calls the function on its stack. */
} GoPlace;

bool go_table_find(const GoTable *table, uint64_t address, GoPlace *ret);
