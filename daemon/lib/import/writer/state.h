/* What the stages of an ImportWriter share. The stages run once, in this order, after the last item. */
#pragma once

#include "daemon/lib/base/sorter.h"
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

    /* A record's data is the struct named here, and then packed arguments. */
    Sorter *items; /* Item, by thread and stream, then place */
    Sorter *async; /* AsyncItem, by key, then time */
    Sorter *flows; /* bool (whether it is outgoing), by id, then time */
    Sorter *ends;  /* PairedEnd, by the position of its begin */
};

typedef struct AsyncItem {
    Item item;
    uint64_t thread;
} AsyncItem;

/* A position counts the records of `items`, from 1. */
typedef struct PairedEnd {
    Item item;
    uint64_t position;
} PairedEnd;

typedef struct PackedArgs {
    const uint8_t *at, *end;
} PackedArgs;

static inline PackedArgs record_args(const Record *record, size_t head_size) {
    return (PackedArgs){ record->data + head_size, record->data + record->size };
}

static inline void add_record(Sorter *sorter, RecordKey key, const void *head, size_t head_size,
                              PackedArgs args) {
    void *rest = mempcpy(sorter_add(sorter, key, head_size + (args.end - args.at)), head, head_size);
    if (args.at < args.end)
        memcpy(rest, args.at, args.end - args.at);
}

/* Each stage is in pair.c, but the last, which is in nest.c. */
bool import_pair_async(ImportWriter *writer, GError **error);
bool import_count_stray_flows(ImportWriter *writer, GError **error);
bool import_pair_ends(ImportWriter *writer, GError **error);
bool import_nest(ImportWriter *writer, FileWriter *file, GError **error);
