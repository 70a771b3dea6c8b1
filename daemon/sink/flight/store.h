/*
 * The store holds a session's recent past in fixed memory. Each stream of each thread is a lane of chunks,
 * which loses its oldest chunk first. When room is needed, the largest lane gives it. The lanes of threads
 * that have ended count as one lane together, so neither a noisy thread nor a crowd of brief threads
 * pushes out a quiet one.
 *
 * Nothing that later events depend on is lost with a chunk. Its effect on counters is kept, and a live
 * thread's last chunk leaves behind an empty chunk that lists the open spans.
 *
 * A snapshot pins the chunks that it needs. A pinned chunk that is evicted moves to the heap until it is
 * unpinned.
 */
#pragma once

#include <pthread.h>

#include "daemon/runtime/worker.h"
#include "daemon/session/counter_state.h"
#include "daemon/session/identity.h"
#include "daemon/sink/flight/blocks.h"

typedef struct StoreLane {
    uint64_t key;
    GQueue chunks;     /* oldest first */
    unsigned n_chunks; /* those that only a snapshot holds included; the lane goes with the last */
    uint64_t cost;
    uint64_t n_accounted; /* events ever kept or lost */
    int64_t ended_ns;     /* INT64_MAX while its thread lives */
    GSequenceIter *rank;
    GList end_link; /* in Store.ended_in_order if `data` is set */
} StoreLane;

/* One chunk. Other threads may read `info` and `counters`, which never change. */
typedef struct StoredChunk {
    GList link;
    StoreLane *lane;
    ChunkInfo info;
    GArray *counters; /* or NULL */
    uint32_t size;
    unsigned n_pins;
    /* Exactly one of these is set, and they change under the store's lock. */
    ItemId item;
    Chunk *rescued;
} StoredChunk;

typedef struct Store {
    Blocks *blocks;
    Worker *freeing_worker; /* if set, it frees the blocks, which takes long */
    Identities *identities; /* if set, each lane holds a reference to its thread there */
    pthread_mutex_t lock;
    uint64_t max_cost;
    uint64_t cost, cost_of_ended;
    uint64_t n_rescued_bytes; /* that only snapshots hold: evicted chunks, and copies of the tables */
    uint64_t n_events, n_evicted_events;

    GHashTable *lanes;         /* by key */
    GSequence *living, *ended; /* the lanes that hold something, by cost */
    GQueue ended_in_order;     /* the lanes of `ended`, in the order of their ends */
    GHashTable *counters;      /* CounterState -> the ItemId of its copy */
    GPtrArray *open_windows;   /* the SnapshotWindows that still take new chunks */

    GArray *table_items; /* ItemId: all rows, and then the changes since */
    size_t n_table_bytes, rewrite_tables_at;
} Store;

Store *store_new(uint64_t max_cost, GError **error);
/* Takes ownership of an earlier daemon's memfd, and adds the rows that it holds to `tables`. */
Store *store_adopt(int fd, uint64_t max_cost, Tables *tables, GError **error);
Store *store_ref(Store *store);
void store_unref(Store *store);
/*
 * Returns the store's limit, plus what its counters need beyond that. Unlike chunks, counters cannot be
 * overwritten.
 */
uint64_t store_size(const Store *store);

/* Has each lane, now and later, hold a reference to its thread. NULL stops that, without releasing them. */
void store_set_identities(Store *store, Identities *identities);

/* Returns NULL if even the spare capacity is full. The chunk stays at least until store_make_room(). */
StoredChunk *store_add_chunk(Store *store, const Tables *tables, const Chunk *chunk);
/* Evicts chunks until the store is within its limit. */
void store_make_room(Store *store, const Tables *tables);
/* Keeps a copy of the rows for the next daemon. `changes` is what tables_pack_changes() gave. */
void store_add_tables(Store *store, const Tables *tables, GBytes *changes);
void store_drop_before(Store *store, int64_t ns);

void store_end_thread(Store *store, uint32_t thread, int64_t ns);

/* Drops the counters of the processes that the tables no longer hold. */
void store_forget_counters(Store *store, const Tables *tables);
/*
 * Returns a set of CounterState for all that comes before each lane's chunk in `first_kept`. For a lane
 * that has none there, it covers the whole lane.
 */
GHashTable *store_counters_before(const Store *store, GHashTable *first_kept);

/* Any thread may read a chunk that is pinned. The caller frees the copy. */
Chunk *store_read(Store *store, const StoredChunk *stored);
void store_unpin(Store *store, StoredChunk *stored);
