/*
 * Turns an importer's events into a .traced file. The importer adds items in any order. The writer sorts them
 * by thread and time, on disk if they are many, pairs begins with ends, nests the spans and makes the chunks.
 * Its memory follows the number of names and threads, and never the number of events.
 */
#pragma once

#include "daemon/lib/capture/packed_args.h"
#include "daemon/lib/import/thread_table.h"

typedef enum ItemKind {
    ITEM_BEGIN,
    ITEM_END,          /* ends the innermost begin of its site's name, or with site 0 the innermost of all */
    ITEM_COMPLETE,     /* a whole span; `number` is its end */
    ITEM_EVENT,        /* an Event of kind `event`; `number` is its id */
    ITEM_FLOW_TO_NEXT, /* the thread's next span receives the flow `number` */
    ITEM_SPAN_ARGS,    /* arguments for the innermost span, unless that came with its own */
} ItemKind;

typedef struct Item {
    int64_t ns;
    uint64_t number;
    uint32_t site;
    uint8_t kind, event;
    bool explicit_time;
    bool unknown_time; /* the span was open at `ns`, and its real begin or end is not known */
    bool is_fallback;  /* left out after import_drop_fallbacks() */
} Item;

/* An item's place among those of its thread. Items with equal places stay in the order of their adding. */
typedef struct Place {
    int64_t ns, rank;
} Place;

/* Whole spans lie between these two ranks, the longest first. */
#define RANK_FIRST 0
#define RANK_LAST INT64_MAX

static inline Place item_place(const Item *item) {
    if (item->kind != ITEM_COMPLETE)
        return (Place){ item->ns, RANK_FIRST };
    return (Place){ item->ns,
                    RANK_LAST - 1 - (int64_t)MIN(item->number - item->ns, (uint64_t)TIME_LIMIT_NS) };
}

/* Makes the item of an event that has a value or a count, which it packs into `args`. */
Item item_of_event(const Event *event, GString *args);

typedef struct ImportWriter ImportWriter;

ImportWriter *import_writer_new(void);
void import_writer_free(ImportWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ImportWriter, import_writer_free)
/* Writes the finished file. `label` names the source in messages. */
bool import_writer_finish(ImportWriter *writer, const char *label, int fd, GError **error);

/* The importer interns its sites and stacks here, and adds facts about the capture. */
Tables *import_tables(ImportWriter *writer);
ThreadTable *import_threads(ImportWriter *writer);
/* Whether there are too many names or threads. The importer then stops, and finishing fails. */
bool import_is_full(const ImportWriter *writer);

/* `args` holds the item's arguments, as args_pack() leaves them. The call empties it. */
void import_add(ImportWriter *writer, ImportThread *thread, const Item *item, Place place, GString *args);
/*
 * Adds an EVENT_ASYNC_BEGIN or _END. An end takes the latest open begin with the same `key` and, unless its
 * site is 0, the same name. The writer gives each span its id.
 */
void import_add_async(ImportWriter *writer, ImportThread *thread, const Item *item, uint64_t key,
                      GString *args);

/* Declares that places alone give the nesting of begins and ends, even where explicit times contradict it. */
void import_trust_places(ImportWriter *writer);
/* Declares that the file has given something better than the items marked as fallbacks. */
void import_drop_fallbacks(ImportWriter *writer);

#define NO_OFFSET UINT64_MAX

/* Counts a repair. Each `what`, a literal, becomes one warning with its count and its first byte offset. */
void import_count(ImportWriter *writer, const char *what, uint64_t offset);
void import_warn(ImportWriter *writer, const char *format, ...) G_GNUC_PRINTF(2, 3);
