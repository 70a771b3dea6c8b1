/*
 * A session's recent past in fixed memory. Each stream of each thread is a lane of chunks, which loses its
 * oldest. When room is needed the largest lane gives it, and threads that have ended count as one lane
 * together, so neither a noisy thread nor a crowd of brief ones pushes out a quiet thread.
 *
 * Nothing that later events depend on is lost with a chunk: its counters are carried over, and a live
 * thread's last chunk leaves an empty one that lists the open spans.
 */
#pragma once

#include <pthread.h>

#include "daemon/runtime/worker.h"
#include "daemon/sink/flight/blocks.h"
#include "daemon/sink/flight/counter_state.h"

typedef struct Lane {
    uint64_t key;
    GQueue records;     /* oldest first */
    unsigned n_records; /* those that only an excerpt holds included; the lane goes with the last */
    uint64_t cost;
    uint64_t n_accounted; /* events ever kept or lost */
    int64_t ended_ns;     /* INT64_MAX while its thread lives */
    GSequenceIter *rank;
    GList grave; /* in Store.graves if `data` is set */
} Lane;

/* One chunk. Other threads may read `info` and `carries`, which never change. */
typedef struct Record {
    GList link;
    Lane *lane;
    ChunkInfo info;
    GArray *carries; /* or NULL */
    uint32_t size;
    unsigned n_pins;
    /* One of the two, changed under the store's lock. A pinned chunk moves to the heap when it is evicted. */
    ItemId item;
    Chunk *rescued;
} Record;

typedef struct Store {
    Blocks *blocks;
    Worker *undertaker; /* frees them, if it is set, since that takes long */
    pthread_mutex_t lock;
    uint64_t max_cost;
    uint64_t cost, cost_of_ended;
    uint64_t n_rescued_bytes; /* that only excerpts hold: evicted chunks, and copies of the tables */
    uint64_t n_events, n_evicted_events;

    GHashTable *lanes;        /* by key */
    GSequence *living, *dead; /* the lanes that hold something, by cost */
    GQueue graves;            /* the dead, in the order of their ends */
    GHashTable *carries;      /* Carry -> the ItemId of its copy */
    GPtrArray *excerpts;      /* those that are still open to new chunks */

    GArray *table_items; /* ItemId: all rows, and then the changes since */
    size_t n_table_bytes, rewrite_tables_at;
} Store;

Store *store_new(uint64_t max_cost, GError **error);
/* Takes ownership of an earlier daemon's memfd, and adds the rows that it holds to `tables`. */
Store *store_adopt(int fd, uint64_t max_cost, Tables *tables, GError **error);
Store *store_ref(Store *store);
void store_unref(Store *store);
/* Its limit, and what its counters need beyond that: unlike chunks they cannot be overwritten. */
uint64_t store_size(const Store *store);

void store_add_chunk(Store *store, const Tables *tables, const Chunk *chunk);
/* Keeps a copy of the rows for the next daemon. `changes` is what tables_pack_changes() gave. */
void store_add_tables(Store *store, const Tables *tables, GBytes *changes);
void store_drop_before(Store *store, int64_t ns);

void store_end_thread(Store *store, uint32_t thread, int64_t ns);
bool store_holds_thread(const Store *store, uint32_t thread);
/* Drops the counters of the processes that the tables no longer hold. */
void store_forget_counters(Store *store, const Tables *tables);
/* A set of Carry for all that precedes each lane's record in `first_kept`; with none, for all of the lane. */
GHashTable *store_counters_before(const Store *store, GHashTable *first_kept);

/* From any thread, for a record that is pinned. The caller frees the chunk. */
Chunk *store_read(Store *store, const Record *record);
void store_unpin(Store *store, Record *record);
