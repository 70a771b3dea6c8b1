/*
 * A window of a store on its way to a .traced file. It pins the chunks that it needs, and while it is open
 * also those that arrive, so the store may wrap any number of times before another thread has written it.
 */
#pragma once

#include "daemon/lib/capture/file_writer.h"
#include "daemon/sink/flight/store.h"

typedef struct Extent {
    int64_t from_ns, to_ns;
    /* Of what a thread did before `focus_ns`, no more than this is taken; 0 means all. */
    uint64_t max_lead_bytes;
    int64_t focus_ns;
} Extent;

typedef struct Excerpt {
    Store *store;
    Extent window;
    GPtrArray *records;  /* each lane's are in order */
    GHashTable *carries; /* what came before them */
    GBytes *tables;      /* NULL while it is open */
    uint64_t n_bytes;    /* of the records */
} Excerpt;

Excerpt *excerpt_open(Store *store, Extent window);
void excerpt_offer(Excerpt *excerpt, Record *record);
/* The window ends at `end_ns`, if that is earlier than planned. */
void excerpt_close(Excerpt *excerpt, const Tables *tables, int64_t end_ns);
void excerpt_free(Excerpt *excerpt);

/* From any thread, once it is closed. `notice` may be NULL. */
bool excerpt_write_to(Excerpt *excerpt, const Notice *notice, int fd, bool compress, FileTotals *ret,
                      GError **error);
/* The same, compressed, to a file that appears whole or not at all. */
#define UNFINISHED_SUFFIX ".part"
bool excerpt_save(Excerpt *excerpt, const Notice *notice, const char *path, FileTotals *ret, GError **error);
