#include "daemon/sink/flight/store.h"

#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/chunk_replay.h"

/* This much lies beyond the limit, for the copy of the tables. It takes no memory until it is used. */
#define SPARE_CAPACITY (256 * MIB)
#define HEAP_OVERHEAD 16
#define LANE_COST (sizeof(StoreLane) + 128)
#define COUNTER_COST (BLOCK_SIZE + sizeof(CounterState) + 2 * HEAP_OVERHEAD)
#define MIN_TABLE_CHANGES (16 * KIB)
/*
 * An ended thread is evicted before older ones if it holds more than one part in this many of all ended
 * threads' chunks.
 */
#define LARGE_ENDED_DIVISOR 8

typedef struct ChunkHead {
    ChunkInfo info;
    uint64_t n_accounted; /* of its lane, itself included */
} ChunkHead;

static uint64_t lane_key(uint32_t thread, uint32_t stream) {
    return (uint64_t)thread * N_STREAMS + stream;
}

static Store *store_wrap(Blocks *blocks, uint64_t max_cost) {
    if (!blocks)
        return NULL;
    Store *store = g_rc_box_new(Store);
    *store = (Store){
        .blocks = blocks,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .max_cost = max_cost,
        .lanes = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
        .living = g_sequence_new(NULL),
        .ended = g_sequence_new(NULL),
        .counters = counter_states_new(),
        .open_windows = g_ptr_array_new(),
        .table_items = g_array_new(false, false, sizeof(ItemId)),
    };
    return store;
}

Store *store_new(uint64_t max_cost, GError **error) {
    return store_wrap(blocks_new(max_cost + SPARE_CAPACITY, error), max_cost);
}

Store *store_ref(Store *store) {
    return g_rc_box_acquire(store);
}

static void stored_chunk_free(StoredChunk *stored) {
    if (stored->counters)
        g_array_unref(stored->counters);
    g_free(stored->rescued);
    g_free(stored);
}

static void free_blocks(void *blocks) {
    blocks_free(blocks);
}

/* The memfd keeps its items, since a service manager may still hold it. */
static void store_clear(void *context) {
    Store *store = context;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->lanes);
    for (StoreLane *lane; g_hash_table_iter_next(&iterator, NULL, (void **)&lane);)
        while (lane->chunks.head)
            stored_chunk_free(g_queue_pop_head_link(&lane->chunks)->data);
    g_hash_table_unref(store->lanes);
    g_sequence_free(store->living);
    g_sequence_free(store->ended);
    g_hash_table_unref(store->counters);
    g_ptr_array_unref(store->open_windows);
    g_array_unref(store->table_items);
    if (store->freeing_worker)
        worker_submit(store->freeing_worker, free_blocks, NULL, store->blocks);
    else
        blocks_free(store->blocks);
}

void store_unref(Store *store) {
    if (store)
        g_rc_box_release_full(store, store_clear);
}

static int compare_costs(const void *left, const void *right, G_GNUC_UNUSED void *context) {
    const StoreLane *a = left, *b = right;
    return (a->cost > b->cost) - (a->cost < b->cost);
}

static bool has_ended(const StoreLane *lane) {
    return lane->ended_ns != INT64_MAX;
}

static void set_cost(Store *store, StoreLane *lane, uint64_t cost) {
    store->cost += cost - lane->cost;
    store->cost_of_ended += has_ended(lane) ? cost - lane->cost : 0;
    lane->cost = cost;
    g_clear_pointer(&lane->rank, g_sequence_remove);
    if (cost > 0)
        lane->rank = g_sequence_insert_sorted(has_ended(lane) ? store->ended : store->living, lane,
                                              compare_costs, NULL);

    bool is_listed = cost > 0 && has_ended(lane);
    if (is_listed && !lane->end_link.data)
        g_queue_push_tail_link(&store->ended_in_order, &lane->end_link);
    else if (!is_listed && lane->end_link.data)
        g_queue_unlink(&store->ended_in_order, &lane->end_link);
    lane->end_link.data = is_listed ? lane : NULL;
}

static uint64_t stored_chunk_cost(const StoredChunk *stored) {
    return blocks_cost(sizeof(ChunkHead) + stored->size) + sizeof(StoredChunk) + HEAP_OVERHEAD +
           (stored->counters ? stored->counters->len * sizeof(CounterState) + 4 * HEAP_OVERHEAD : 0);
}

static StoreLane *find_lane(Store *store, const ChunkInfo *info) {
    uint64_t key = lane_key(info->thread, info->stream);
    StoreLane *lane = g_hash_table_lookup(store->lanes, &key);
    if (!lane) {
        lane = g_memdup2(&(StoreLane){ .key = key, .ended_ns = INT64_MAX }, sizeof(StoreLane));
        g_hash_table_insert(store->lanes, &lane->key, lane);
        if (store->identities)
            identities_ref_thread(store->identities, info->thread);
    }
    return lane;
}

static StoredChunk *list_item(Store *store, ItemId item, GArray *counters) {
    const ChunkHead *head = blocks_peek(store->blocks, item);
    StoredChunk *stored = g_new(StoredChunk, 1);
    StoreLane *lane = find_lane(store, &head->info);
    *stored = (StoredChunk){
        { stored }, lane, head->info, counters, blocks_size(store->blocks, item) - sizeof(*head), .item = item
    };
    g_queue_push_tail_link(&lane->chunks, &stored->link);
    lane->n_chunks++;
    lane->n_accounted = head->n_accounted;
    store->n_events += head->info.n_events;
    set_cost(store, lane, lane->cost + stored_chunk_cost(stored));
    return stored;
}

static Chunk *read_item(const Store *store, ItemId item) {
    size_t size = blocks_size(store->blocks, item) - sizeof(ChunkHead);
    Chunk *chunk = g_malloc(sizeof(Chunk) + size);
    chunk->info = ((const ChunkHead *)blocks_peek(store->blocks, item))->info;
    chunk->size = size;
    blocks_read(store->blocks, item, sizeof(ChunkHead), chunk->data);
    return chunk;
}

Chunk *store_read(Store *store, const StoredChunk *stored) {
    pthread_mutex_lock(&store->lock);
    Chunk *chunk = stored->item ? read_item(store, stored->item)
                                : g_memdup2(stored->rescued, sizeof(Chunk) + stored->size);
    pthread_mutex_unlock(&store->lock);
    return chunk;
}

static void keep_counter_state(Store *store, const CounterState *change) {
    void *counter, *item;
    if (g_hash_table_lookup_extended(store->counters, change, &counter, &item)) {
        counter_state_merge(counter, change);
        if (item)
            memcpy(blocks_peek(store->blocks, GPOINTER_TO_UINT(item)), counter, sizeof(CounterState));
        return;
    }
    ItemId copy = blocks_put(store->blocks, ITEM_COUNTER, change, sizeof(*change), NULL, 0);
    g_hash_table_insert(store->counters, g_memdup2(change, sizeof(*change)), GUINT_TO_POINTER(copy));
}

static void discard(Store *store, StoredChunk *stored) {
    StoreLane *lane = stored->lane;
    stored_chunk_free(stored);
    if (--lane->n_chunks > 0)
        return;
    if (store->identities)
        identities_unref_thread(store->identities, lane->key / N_STREAMS);
    g_hash_table_remove(store->lanes, &lane->key);
}

void store_unpin(Store *store, StoredChunk *stored) {
    if (--stored->n_pins > 0 || stored->item)
        return;
    store->n_rescued_bytes -= stored->size;
    discard(store, stored);
}

static bool is_empty(const StoredChunk *stored) {
    return stored->info.n_events + stored->info.n_lost == 0 && stored->info.kinds == 0;
}

static void evict_oldest(Store *store, StoreLane *lane) {
    StoredChunk *stored = lane->chunks.head->data;
    /* A live thread's open spans must outlast its last chunk. */
    if (lane->chunks.length == 1 && !has_ended(lane) && !is_empty(stored)) {
        g_autofree Chunk *last = read_item(store, stored->item);
        g_autofree Chunk *stub = chunk_after(last);
        store_add_chunk(store, NULL, stub);
    }
    g_queue_unlink(&lane->chunks, &stored->link);
    set_cost(store, lane, lane->cost - stored_chunk_cost(stored));
    store->n_events -= stored->info.n_events;
    store->n_evicted_events += stored->info.n_events;

    ItemId item = stored->item;
    if (stored->n_pins > 0) {
        Chunk *rescued = read_item(store, item);
        store->n_rescued_bytes += stored->size;
        pthread_mutex_lock(&store->lock);
        stored->rescued = rescued;
        stored->item = 0;
        pthread_mutex_unlock(&store->lock);
    }
    blocks_release(store->blocks, item);
    for (guint i = 0; stored->counters && i < stored->counters->len; i++)
        keep_counter_state(store, &g_array_index(stored->counters, CounterState, i));
    if (stored->n_pins == 0)
        discard(store, stored);
}

static StoreLane *largest(GSequence *lanes) {
    return g_sequence_is_empty(lanes) ? NULL
                                      : g_sequence_get(g_sequence_iter_prev(g_sequence_get_end_iter(lanes)));
}

static StoreLane *choose_victim(Store *store) {
    StoreLane *living = largest(store->living), *ended = largest(store->ended);
    if (!ended || (living && living->cost > store->cost_of_ended))
        return living;
    return ended->cost > store->cost_of_ended / LARGE_ENDED_DIVISOR ? ended
                                                                    : store->ended_in_order.head->data;
}

/* Rows, lanes and counters count against the limit too, but leave the chunks a quarter of it. */
static uint64_t room_for_rest(const Store *store) {
    return store->max_cost / 4 * 3;
}

uint64_t store_size(const Store *store) {
    uint64_t counters = g_hash_table_size(store->counters) * COUNTER_COST;
    return store->max_cost + counters - MIN(counters, room_for_rest(store));
}

static uint64_t room_for_chunks(const Store *store, const Tables *tables) {
    uint64_t rest = tables_size(tables) + store->n_table_bytes + g_hash_table_size(store->lanes) * LANE_COST +
                    g_hash_table_size(store->counters) * COUNTER_COST;
    return store->max_cost - MIN(rest, room_for_rest(store));
}

StoredChunk *store_add_chunk(Store *store, const Tables *tables, const Chunk *chunk) {
    uint64_t key = lane_key(chunk->info.thread, chunk->info.stream);
    const StoreLane *lane = g_hash_table_lookup(store->lanes, &key);
    ChunkHead head = { chunk->info,
                       (lane ? lane->n_accounted : 0) + chunk->info.n_events + chunk->info.n_lost };
    ItemId item = blocks_put(store->blocks, ITEM_CHUNK, &head, sizeof(head), chunk->data, chunk->size);
    if (!item)
        return NULL;
    return list_item(store, item, tables ? counter_states_of_chunk(tables, chunk) : NULL);
}

void store_make_room(Store *store, const Tables *tables) {
    for (uint64_t room = room_for_chunks(store, tables); store->cost > room;)
        evict_oldest(store, choose_victim(store));
}

static bool has_expired(const StoreLane *lane, int64_t ns) {
    const StoredChunk *oldest = lane->chunks.head ? lane->chunks.head->data : NULL;
    if (!oldest || oldest->info.max_ns >= ns)
        return false;
    return lane->chunks.length > 1 || lane->ended_ns < ns || (!has_ended(lane) && !is_empty(oldest));
}

void store_drop_before(Store *store, int64_t ns) {
    g_autoptr(GList) lanes = g_hash_table_get_values(store->lanes);
    for (GList *link = lanes; link; link = link->next) {
        uint64_t key = ((StoreLane *)link->data)->key;
        for (StoreLane *lane; (lane = g_hash_table_lookup(store->lanes, &key)) && has_expired(lane, ns);)
            evict_oldest(store, lane);
    }
}

void store_end_thread(Store *store, uint32_t thread, int64_t ns) {
    for (uint32_t stream = 0; stream < N_STREAMS; stream++) {
        StoreLane *lane = g_hash_table_lookup(store->lanes, &(uint64_t){ lane_key(thread, stream) });
        if (!lane || has_ended(lane))
            continue;
        lane->ended_ns = ns;
        store->cost_of_ended += lane->cost;
        set_cost(store, lane, lane->cost);
    }
}

void store_set_identities(Store *store, Identities *identities) {
    store->identities = identities;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->lanes);
    for (StoreLane *lane; identities && g_hash_table_iter_next(&iterator, NULL, (void **)&lane);)
        identities_ref_thread(identities, lane->key / N_STREAMS);
}

void store_forget_counters(Store *store, const Tables *tables) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->counters);
    for (void *counter, *item; g_hash_table_iter_next(&iterator, &counter, &item);) {
        if (tables_process(tables, ((CounterState *)counter)->process)->id != 0)
            continue;
        if (item)
            blocks_release(store->blocks, GPOINTER_TO_UINT(item));
        g_hash_table_iter_remove(&iterator);
    }
}

GHashTable *store_counters_before(const Store *store, GHashTable *first_kept) {
    GHashTable *counters = counter_states_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->counters);
    for (void *counter; g_hash_table_iter_next(&iterator, &counter, NULL);)
        counter_states_merge(counters, counter);

    g_hash_table_iter_init(&iterator, store->lanes);
    for (StoreLane *lane; g_hash_table_iter_next(&iterator, NULL, (void **)&lane);) {
        const StoredChunk *end = first_kept ? g_hash_table_lookup(first_kept, lane) : NULL;
        for (const GList *link = lane->chunks.head; link && link->data != end; link = link->next) {
            const GArray *changes = ((const StoredChunk *)link->data)->counters;
            for (guint i = 0; changes && i < changes->len; i++)
                counter_states_merge(counters, &g_array_index(changes, CounterState, i));
        }
    }
    return counters;
}

static bool put_tables(Store *store, GBytes *packed) {
    size_t size = g_bytes_get_size(packed);
    ItemId item = blocks_put(store->blocks, ITEM_TABLES, "", 0, g_bytes_get_data(packed, NULL), size);
    if (item) {
        g_array_append_val(store->table_items, item);
        store->n_table_bytes += blocks_cost(size);
    }
    return item;
}

void store_add_tables(Store *store, const Tables *tables, GBytes *changes) {
    if (store->n_table_bytes < store->rewrite_tables_at) {
        put_tables(store, changes);
        return;
    }
    g_autoptr(GBytes) all = tables_pack(tables);
    guint n_older = store->table_items->len;
    store->n_table_bytes = 0;
    if (put_tables(store, all)) {
        for (guint i = 0; i < n_older; i++)
            blocks_release(store->blocks, g_array_index(store->table_items, ItemId, i));
        g_array_remove_range(store->table_items, 0, n_older);
    }
    store->rewrite_tables_at = 2 * g_bytes_get_size(all) + MIN_TABLE_CHANGES;
}

static void adopt_tables(Store *store, ItemId item, Tables *tables) {
    size_t size = blocks_size(store->blocks, item);
    g_autofree uint8_t *packed = g_malloc(size + 1);
    blocks_read(store->blocks, item, 0, packed);
    tables_unpack(tables, packed, size, NULL);
    g_array_append_val(store->table_items, item);
}

static void adopt_item(Store *store, ItemId item, const Tables *tables) {
    ItemKind kind = blocks_kind(store->blocks, item);
    if (kind == ITEM_COUNTER) {
        g_hash_table_insert(store->counters,
                            g_memdup2(blocks_peek(store->blocks, item), sizeof(CounterState)),
                            GUINT_TO_POINTER(item));
    } else if (kind == ITEM_CHUNK && blocks_size(store->blocks, item) >= sizeof(ChunkHead)) {
        g_autofree Chunk *chunk = read_item(store, item);
        list_item(store, item, counter_states_of_chunk(tables, chunk));
    }
}

Store *store_adopt(int fd, uint64_t max_cost, Tables *tables, GError **error) {
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(ItemId));
    Store *store = store_wrap(blocks_adopt(fd, items, error), max_cost);
    for (guint i = 0; i < items->len; i++)
        if (blocks_kind(store->blocks, g_array_index(items, ItemId, i)) == ITEM_TABLES)
            adopt_tables(store, g_array_index(items, ItemId, i), tables);
    for (guint i = 0; i < items->len; i++)
        adopt_item(store, g_array_index(items, ItemId, i), tables);
    return store;
}
