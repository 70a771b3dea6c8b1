/* Finds the files that a LIB stands for before the program runs, so that their DWARF can be read. */
#pragma once

#include <glib.h>

/*
 * The paths of what the program is linked with and, for a LIB that is not among those, of what the dynamic
 * linker could load later. Each LIB is an absolute path or a soname's start. `program` may be NULL.
 */
GPtrArray *libraries_find(const GPtrArray *wanted, const char *program);
