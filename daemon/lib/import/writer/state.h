/* What the stages of an ImportWriter share. The stages run once, in this order, after the last item. */
#pragma once

#include "daemon/lib/base/sorter.h"
#include "daemon/lib/capture/chunk_args.h"
#include "daemon/lib/capture/file_writer.h"
#include "daemon/lib/import/writer.h"

/* An end looks this far down the open spans for its name, which keeps a file of stray ends linear. */
#define MAX_SEARCH 64

#define STRAY_END "ends with no begin, skipped"
#define LEFT_OPEN "begins with no end, kept as unfinished"
#define STRAY_FLOW "flow ends with no start or no span, which get no arrow"

typedef struct Repair {
    const char *what;
    uint64_t count, first_offset;
} Repair;

struct ImportWriter {
    Tables *tables;
    ThreadTable *threads;
    GArray *repairs;  /* Repair */
    uint64_t n_edges; /* begins and ends */
    uint64_t n_async_spans;
    bool trusts_places, drops_fallbacks;

    /* A record's data is what is named here, and then packed arguments. A position counts `items` from 1. */
    Sorter *items; /* an Item as put_item() writes it, by thread and stream, then place */
    Sorter *async; /* AsyncItem, by key, then time */
    Sorter *flows; /* bool (whether it is outgoing), by id, then time */
    Sorter *ends;  /* an ITEM_END with its position for `number`, by its begin's position */
};

typedef struct AsyncItem {
    Item item;
    uint64_t thread;
} AsyncItem;

typedef struct PackedArgs {
    const uint8_t *at, *end;
} PackedArgs;

static inline PackedArgs record_args(const Record *record, size_t head_size) {
    return (PackedArgs){ record->data + head_size, record->data + record->size };
}

/*
 * Items are most of what goes through the sort, so they are stored in few bytes. The time is relative to the
 * key's major part, which mostly equals it.
 */
__attribute__((always_inline)) static inline void put_item(Sorter *sorter, RecordKey key, const Item *item,
                                                           PackedArgs args) {
    uint8_t head[2 + 3 * VARINT_MAX_SIZE], *at = head;
    *at++ = item->kind << 3 | item->explicit_time << 2 | item->unknown_time << 1 | item->is_fallback;
    *at++ = item->event;
    at = varint_put(at, item->site);
    at = varint_put_small(at, zigzag_encode((int64_t)((uint64_t)item->ns - key.major)));
    at = varint_put(at, item->number - (item->kind == ITEM_COMPLETE ? item->ns : 0));

    size_t head_size = at - head, args_size = args.end - args.at;
    uint8_t *data = sorter_add(sorter, key, head_size + args_size);
    arg_bytes_copy(arg_bytes_copy(data, head, head_size), args.at, args_size);
}

static inline PackedArgs get_item(const Record *record, Item *ret) {
    PackedArgs rest = record_args(record, 2);
    uint64_t site = 0, distance = 0, number = 0;
    varint_get(&rest.at, rest.end, &site);
    varint_get(&rest.at, rest.end, &distance);
    varint_get(&rest.at, rest.end, &number);

    uint8_t flags = record->data[0];
    int64_t ns = (int64_t)((uint64_t)record->key.major + zigzag_decode(distance));
    number += flags >> 3 == ITEM_COMPLETE ? ns : 0;
    /* The compiler builds a literal on the stack and copies it in wide loads, which wait for the narrow
     * stores. */
    ret->ns = ns;
    ret->number = number;
    ret->site = site;
    ret->kind = flags >> 3;
    ret->event = record->data[1];
    ret->explicit_time = flags & 4;
    ret->unknown_time = flags & 2;
    ret->is_fallback = flags & 1;
    return rest;
}

/* Each stage is in pair.c, but the last, which is in nest.c. */
bool import_pair_async(ImportWriter *writer, GError **error);
bool import_count_stray_flows(ImportWriter *writer, GError **error);
bool import_pair_ends(ImportWriter *writer, GError **error);
bool import_nest(ImportWriter *writer, FileWriter *file, GError **error);
