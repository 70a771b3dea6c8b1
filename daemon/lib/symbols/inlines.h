/* The functions that the compiler has inlined at an address, from DWARF. */
#pragma once

#include "daemon/lib/symbols/symbols.h"

typedef struct InlinedCall {
    char *function;
    char *call_file; /* The caller makes the call here. The file may be NULL. */
    unsigned call_line;
} InlinedCall;

typedef struct Inlines Inlines;

/* The symbols must outlive the result. */
Inlines *inlines_new(Symbols *symbols);
void inlines_free(Inlines *inlines);
/* Returns the InlinedCalls that hold the address, outermost first. */
GArray *inlines_at(Inlines *inlines, uint64_t address);
