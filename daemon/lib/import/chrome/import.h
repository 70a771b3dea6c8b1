/*
 * What the stages of an import share. A file's events come in any order, so the first stage turns each into
 * items and sorts them by thread and time, on disk if they are many; the last replays them into chunks.
 */
#pragma once

#include "daemon/lib/base/sorter.h"
#include "daemon/lib/capture/file_writer.h"
#include "daemon/lib/import/chrome/parser.h"
#include "daemon/lib/import/chrome/repairs.h"
#include "daemon/lib/import/chrome/thread_table.h"

typedef enum ItemKind {
    ITEM_BEGIN,
    ITEM_END,
    ITEM_COMPLETE,     /* number: its end */
    ITEM_FLOW_TO_NEXT, /* number: the flow, which the thread's next span receives */
    ITEM_USD_DATA,     /* an argument for the innermost span, unless that came with its own */
    ITEM_COUNTER,      /* a C event's value, unless libTraceData has the counters */
    ITEM_EVENT,        /* an Event of kind `event`, with `number` for its id */
} ItemKind;

/* A record's data. Packed arguments follow it; a counter's value, a count or a stack is the only one. */
typedef struct Item {
    int64_t ns;
    uint64_t number;
    uint32_t site;
    uint8_t kind, event;
    bool explicit_time, unknown_time;
} Item;

/* Minor keys, for the items of one thread and time. X events lie between these two, the longest first. */
#define ORDER_AS_WRITTEN 0
#define ORDER_LAST INT64_MAX

typedef struct Import {
    EventHandler handler;
    Tables *tables;
    Roster *roster;
    Repairs repairs;
    GString *packed; /* the arguments of the next item */
    uint64_t n_events, n_async_spans;

    Sorter *items;     /* by thread and stream, then time */
    Sorter *async;     /* by what pairs a begin with its end, then time; the minor key is unused */
    Sorter *flows;     /* by id, then time */
    Sorter *usd_items; /* by libTraceData's thread */
    GHashTable *usd_labels;
    bool usd_has_counters;

    bool own; /* the file is an export of ours */
    int64_t origin_ns;
    GHashTable *own_sites; /* Site, by name and category */
} Import;

/* items.c */
uint32_t import_site(Import *import, Pb__Site__Kind kind, const char *name, const char *category);
Value import_value(const RawEvent *event, const Token *token);
void import_pack_arg(Import *import, const char *key, const Value *value);
void import_pack_args(Import *import, const RawEvent *event);
const Token *import_find_arg(const RawEvent *event, const char *key);
/* Each takes the packed arguments. */
void import_put(Import *import, Sorter *sorter, RecordKey key, const void *head, size_t head_size);
void import_add(Import *import, RosterThread *thread, const Item *item, int64_t order);

/* events.c and metadata.c */
void import_event(EventHandler *handler, const RawEvent *event);
void import_metadata(Import *import, const RawEvent *event, const char *pid, const char *tid);
void import_fact(EventHandler *handler, const char *key, const char *value, bool described);

/* own.c */
void import_own_metadata(Import *import, const RawEvent *event, const char *pid, const char *tid);
/* Returns false if the event is an ordinary one. */
bool import_own_event(Import *import, const RawEvent *event, RosterThread *lane, Item item);
/* Packs an array of scalars as a repeated key, if it is one. */
bool import_own_array(Import *import, const char *key, const RawEvent *event, const Token *token);

/* links.c: each of the last two runs once, after the whole file was read. */
void import_async(Import *import, const RawEvent *event, RosterThread *thread, Item item);
void import_flow(Import *import, const RawEvent *event, RosterThread *thread, Item item, int64_t order);
void import_bound_flows(Import *import, const RawEvent *event, RosterThread *thread, int64_t ns,
                        int64_t order);
bool import_pair_async(Import *import, GError **error);
bool import_count_stray_flows(Import *import, GError **error);

/* usd.c */
void import_usd_event(EventHandler *handler, uint32_t thread, const RawEvent *event);
void import_usd_thread(EventHandler *handler, uint32_t thread, const char *label);
bool import_usd_finish(Import *import, GError **error);

/* replay.c */
bool import_replay(Import *import, FileWriter *file, GError **error);

static inline int64_t order_of_complete(const Item *item) {
    return ORDER_LAST - 1 - (int64_t)MIN(item->number - item->ns, (uint64_t)TIME_LIMIT_NS);
}
