/*
 * The names of code that a JIT compiler made, from the file /tmp/perf-PID.map that node, Java and others
 * write on request. Each line is "START SIZE NAME", with the numbers in hexadecimal. A later line overrides
 * an earlier one.
 */
#pragma once

#include "daemon/lib/symbols/raw_stack.h"

typedef struct JitMap JitMap;

/* Notes where the process would write its map, and reads nothing yet. The other functions belong to one
 * thread. */
JitMap *jit_map_new(pid_t pid);
void jit_map_free(JitMap *map);

/* Reads what has been added to the file since the last call. */
void jit_map_update(JitMap *map, Leftovers *leftovers);
/* Takes the whole lines of the text, and returns their size. */
size_t jit_map_parse(JitMap *map, const char *text, size_t size);
/* Returns a name that lasts until the next update, or NULL. */
const char *jit_map_find(const JitMap *map, uint64_t address);
