/* The arguments of one span or mark, with copies of their bytes. Past a limit, one last argument says so. */
#pragma once

#include "daemon/lib/spans/span.h"

/* What a group of lists holds together. */
typedef struct ArgPool {
    size_t size;
} ArgPool;

/* All zeroes is empty. Adding may move `args`. */
typedef struct ArgList {
    Arg *args;
    char *bytes;
    uint32_t n_args, args_capacity, n_bytes, bytes_capacity;
    bool cut;
} ArgList;

void arg_list_add(ArgList *list, ArgPool *pool, uint32_t key, const Value *value);
void arg_list_add_all(ArgList *list, ArgPool *pool, const Arg *args, uint32_t n_args);
/* Empties it, and keeps its memory if that is little. */
void arg_list_reset(ArgList *list, ArgPool *pool);
void arg_list_clear(ArgList *list, ArgPool *pool);
