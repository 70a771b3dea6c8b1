/*
 * This folder turns chunks of events into the stream of spans that every output reads; start at span.h and
 * query.h. This file keeps a span's arguments.
 */
#include "daemon/lib/spans/arg_list.h"

#include "daemon/lib/base/limit.h"

#define CUT_TEXT "further arguments were left out; see --max-span-args and --max-span-arg-memory"
#define KEPT_CAPACITY 512

static size_t size_in_pool(const ArgList *list) {
    return list->n_args * sizeof(Arg) + list->n_bytes;
}

/* The texts lie in `bytes` in the order of their arguments,
 * so their pointers can be set anew after a move. */
static void grow_bytes(ArgList *list, uint32_t needed) {
    list->bytes_capacity = MAX(needed * 2, 32);
    list->bytes = g_realloc(list->bytes, list->bytes_capacity);

    const char *at = list->bytes;
    for (uint32_t i = 0; i < list->n_args; i++) {
        Value *value = &list->args[i].value;
        if (value->type >= VALUE_STRING) {
            value->bytes = at;
            at += value->size;
        }
    }
}

static void append(ArgList *list, ArgPool *pool, uint32_t key, Value value) {
    if (list->n_args == list->args_capacity) {
        list->args_capacity = MAX(list->args_capacity * 2, 2);
        list->args = g_renew(Arg, list->args, list->args_capacity);
    }
    if (value.type >= VALUE_STRING) {
        if (list->n_bytes + value.size >= list->bytes_capacity)
            grow_bytes(list, list->n_bytes + value.size);
        value.bytes = memcpy(list->bytes + list->n_bytes, value.bytes, value.size);
        list->n_bytes += value.size;
        pool->size += value.size;
    }
    list->args[list->n_args++] = (Arg){ key, value };
    pool->size += sizeof(Arg);
}

void arg_list_add(ArgList *list, ArgPool *pool, uint32_t key, const Value *value) {
    if (list->cut)
        return;
    list->cut = list->n_args >= limits.span_args || list->n_bytes >= limits.span_arg_bytes ||
                pool->size >= limits.open_arg_bytes;
    if (list->cut)
        append(list, pool, 0, (Value){ VALUE_STRING, strlen(CUT_TEXT), .bytes = CUT_TEXT });
    else
        append(list, pool, key, *value);
}

void arg_list_add_all(ArgList *list, ArgPool *pool, const Arg *args, uint32_t n_args) {
    for (uint32_t i = 0; i < n_args; i++)
        arg_list_add(list, pool, args[i].key, &args[i].value);
}

void arg_list_reset(ArgList *list, ArgPool *pool) {
    if (list->args_capacity * sizeof(Arg) + list->bytes_capacity > KEPT_CAPACITY)
        return arg_list_clear(list, pool);
    pool->size -= size_in_pool(list);
    list->n_args = list->n_bytes = 0;
    list->cut = false;
}

void arg_list_clear(ArgList *list, ArgPool *pool) {
    pool->size -= size_in_pool(list);
    g_free(list->args);
    g_free(list->bytes);
    *list = (ArgList){ 0 };
}
