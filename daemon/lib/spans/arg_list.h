/* The arguments of one span or mark, with copies of their bytes. Past a limit, one last argument says so. */
#pragma once

#include "daemon/lib/spans/span.h"

/* The bytes that a group of lists holds, which --max-span-arg-memory bounds. */
typedef struct ArgPool {
    size_t size;
} ArgPool;

/* A zeroed list is empty. Adding to a list may move `args`. */
typedef struct ArgList {
    Arg *args;
    char *bytes;
    uint32_t n_args, args_capacity, n_bytes, bytes_capacity;
    bool cut;
} ArgList;

void arg_list_add(ArgList *list, ArgPool *pool, uint32_t key, const Value *value);
void arg_list_add_all(ArgList *list, ArgPool *pool, const Arg *args, uint32_t n_args);
/* Empties the list. A small list keeps its memory for the next span. */
void arg_list_reset(ArgList *list, ArgPool *pool);
void arg_list_clear(ArgList *list, ArgPool *pool);
