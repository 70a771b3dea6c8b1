#include "daemon/sink/flight/store.h"

#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/chunk_replay.h"
#include "daemon/sink/flight/snapshot_window.h"

/* Beyond the limit, for the copy of the tables. It takes no memory until it is used. */
#define SPARE_CAPACITY (256 * MIB)
#define HEAP_OVERHEAD 16
#define LANE_COST (sizeof(Lane) + 128)
#define CARRY_COST (BLOCK_SIZE + sizeof(Carry) + 2 * HEAP_OVERHEAD)
#define MIN_TABLE_CHANGES (16 * KIB)
/* An ended thread that holds more than one part in this many of them all goes before older ones. */
#define LARGE_GRAVE_DIVISOR 8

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
        .dead = g_sequence_new(NULL),
        .carries = carries_new(),
        .excerpts = g_ptr_array_new(),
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

static void record_free(Record *record) {
    if (record->carries)
        g_array_unref(record->carries);
    g_free(record->rescued);
    g_free(record);
}

static void free_blocks(void *blocks) {
    blocks_free(blocks);
}

/* The memfd keeps its items, since a service manager may still hold it. */
static void store_clear(void *context) {
    Store *store = context;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->lanes);
    for (Lane *lane; g_hash_table_iter_next(&iterator, NULL, (void **)&lane);)
        while (lane->records.head)
            record_free(g_queue_pop_head_link(&lane->records)->data);
    g_hash_table_unref(store->lanes);
    g_sequence_free(store->living);
    g_sequence_free(store->dead);
    g_hash_table_unref(store->carries);
    g_ptr_array_unref(store->excerpts);
    g_array_unref(store->table_items);
    if (store->undertaker)
        worker_submit(store->undertaker, free_blocks, NULL, store->blocks);
    else
        blocks_free(store->blocks);
}

void store_unref(Store *store) {
    if (store)
        g_rc_box_release_full(store, store_clear);
}

static int compare_costs(const void *left, const void *right, G_GNUC_UNUSED void *context) {
    const Lane *a = left, *b = right;
    return (a->cost > b->cost) - (a->cost < b->cost);
}

static bool has_ended(const Lane *lane) {
    return lane->ended_ns != INT64_MAX;
}

static void set_cost(Store *store, Lane *lane, uint64_t cost) {
    store->cost += cost - lane->cost;
    store->cost_of_ended += has_ended(lane) ? cost - lane->cost : 0;
    lane->cost = cost;
    g_clear_pointer(&lane->rank, g_sequence_remove);
    if (cost > 0)
        lane->rank = g_sequence_insert_sorted(has_ended(lane) ? store->dead : store->living, lane,
                                              compare_costs, NULL);

    bool is_buried = cost > 0 && has_ended(lane);
    if (is_buried && !lane->grave.data)
        g_queue_push_tail_link(&store->graves, &lane->grave);
    else if (!is_buried && lane->grave.data)
        g_queue_unlink(&store->graves, &lane->grave);
    lane->grave.data = is_buried ? lane : NULL;
}

static uint64_t record_cost(const Record *record) {
    return blocks_cost(sizeof(ChunkHead) + record->size) + sizeof(Record) + HEAP_OVERHEAD +
           (record->carries ? record->carries->len * sizeof(Carry) + 4 * HEAP_OVERHEAD : 0);
}

static Lane *find_lane(Store *store, const ChunkInfo *info) {
    uint64_t key = lane_key(info->thread, info->stream);
    Lane *lane = g_hash_table_lookup(store->lanes, &key);
    if (!lane) {
        lane = g_memdup2(&(Lane){ .key = key, .ended_ns = INT64_MAX }, sizeof(Lane));
        g_hash_table_insert(store->lanes, &lane->key, lane);
    }
    return lane;
}

static Record *list_item(Store *store, ItemId item, GArray *carries) {
    const ChunkHead *head = blocks_peek(store->blocks, item);
    Record *record = g_new(Record, 1);
    Lane *lane = find_lane(store, &head->info);
    *record =
        (Record){ { record },  lane, head->info, carries, blocks_size(store->blocks, item) - sizeof(*head),
                  .item = item };
    g_queue_push_tail_link(&lane->records, &record->link);
    lane->n_records++;
    lane->n_accounted = head->n_accounted;
    store->n_events += head->info.n_events;
    set_cost(store, lane, lane->cost + record_cost(record));
    return record;
}

static Record *put_chunk(Store *store, const Chunk *chunk, const Tables *tables) {
    uint64_t key = lane_key(chunk->info.thread, chunk->info.stream);
    const Lane *lane = g_hash_table_lookup(store->lanes, &key);
    ChunkHead head = { chunk->info,
                       (lane ? lane->n_accounted : 0) + chunk->info.n_events + chunk->info.n_lost };
    ItemId item = blocks_put(store->blocks, ITEM_CHUNK, &head, sizeof(head), chunk->data, chunk->size);
    return item ? list_item(store, item, tables ? carries_of_chunk(tables, chunk) : NULL) : NULL;
}

static Chunk *read_item(const Store *store, ItemId item) {
    size_t size = blocks_size(store->blocks, item) - sizeof(ChunkHead);
    Chunk *chunk = g_malloc(sizeof(Chunk) + size);
    chunk->info = ((const ChunkHead *)blocks_peek(store->blocks, item))->info;
    chunk->size = size;
    blocks_read(store->blocks, item, sizeof(ChunkHead), chunk->data);
    return chunk;
}

Chunk *store_read(Store *store, const Record *record) {
    pthread_mutex_lock(&store->lock);
    Chunk *chunk = record->item ? read_item(store, record->item)
                                : g_memdup2(record->rescued, sizeof(Chunk) + record->size);
    pthread_mutex_unlock(&store->lock);
    return chunk;
}

static void carry_over(Store *store, const Carry *change) {
    void *carry, *item;
    if (g_hash_table_lookup_extended(store->carries, change, &carry, &item)) {
        carry_merge(carry, change);
        if (item)
            memcpy(blocks_peek(store->blocks, GPOINTER_TO_UINT(item)), carry, sizeof(Carry));
        return;
    }
    ItemId copy = blocks_put(store->blocks, ITEM_COUNTER, change, sizeof(*change), NULL, 0);
    g_hash_table_insert(store->carries, g_memdup2(change, sizeof(*change)), GUINT_TO_POINTER(copy));
}

static void discard(Store *store, Record *record) {
    Lane *lane = record->lane;
    record_free(record);
    if (--lane->n_records == 0)
        g_hash_table_remove(store->lanes, &lane->key);
}

void store_unpin(Store *store, Record *record) {
    if (--record->n_pins > 0 || record->item)
        return;
    store->n_rescued_bytes -= record->size;
    discard(store, record);
}

static bool is_empty(const Record *record) {
    return record->info.n_events + record->info.n_lost == 0 && record->info.kinds == 0;
}

static void evict_oldest(Store *store, Lane *lane) {
    Record *record = lane->records.head->data;
    if (lane->records.length == 1 && !has_ended(lane) && !is_empty(record)) {
        g_autofree Chunk *last = read_item(store, record->item);
        g_autofree Chunk *stub = chunk_after(last);
        put_chunk(store, stub, NULL);
    }
    g_queue_unlink(&lane->records, &record->link);
    set_cost(store, lane, lane->cost - record_cost(record));
    store->n_events -= record->info.n_events;
    store->n_evicted_events += record->info.n_events;

    ItemId item = record->item;
    if (record->n_pins > 0) {
        Chunk *rescued = read_item(store, item);
        store->n_rescued_bytes += record->size;
        pthread_mutex_lock(&store->lock);
        record->rescued = rescued;
        record->item = 0;
        pthread_mutex_unlock(&store->lock);
    }
    blocks_release(store->blocks, item);
    for (guint i = 0; record->carries && i < record->carries->len; i++)
        carry_over(store, &g_array_index(record->carries, Carry, i));
    if (record->n_pins == 0)
        discard(store, record);
}

static Lane *largest(GSequence *lanes) {
    return g_sequence_is_empty(lanes) ? NULL
                                      : g_sequence_get(g_sequence_iter_prev(g_sequence_get_end_iter(lanes)));
}

static Lane *choose_victim(Store *store) {
    Lane *living = largest(store->living), *dead = largest(store->dead);
    if (!dead || (living && living->cost > store->cost_of_ended))
        return living;
    return dead->cost > store->cost_of_ended / LARGE_GRAVE_DIVISOR ? dead : store->graves.head->data;
}

/* Rows, lanes and counters count against the limit too, but leave the chunks a quarter of it. */
static uint64_t room_for_rest(const Store *store) {
    return store->max_cost / 4 * 3;
}

uint64_t store_size(const Store *store) {
    uint64_t counters = g_hash_table_size(store->carries) * CARRY_COST;
    return store->max_cost + counters - MIN(counters, room_for_rest(store));
}

static uint64_t room_for_chunks(const Store *store, const Tables *tables) {
    uint64_t rest = tables_size(tables) + store->n_table_bytes + g_hash_table_size(store->lanes) * LANE_COST +
                    g_hash_table_size(store->carries) * CARRY_COST;
    return store->max_cost - MIN(rest, room_for_rest(store));
}

void store_add_chunk(Store *store, const Tables *tables, const Chunk *chunk) {
    Record *record = put_chunk(store, chunk, tables);
    for (guint i = 0; record && i < store->excerpts->len; i++)
        excerpt_offer(store->excerpts->pdata[i], record);
    for (uint64_t room = room_for_chunks(store, tables); store->cost > room;)
        evict_oldest(store, choose_victim(store));
}

static bool has_expired(const Lane *lane, int64_t ns) {
    const Record *oldest = lane->records.head ? lane->records.head->data : NULL;
    if (!oldest || oldest->info.max_ns >= ns)
        return false;
    return lane->records.length > 1 || lane->ended_ns < ns || (!has_ended(lane) && !is_empty(oldest));
}

void store_drop_before(Store *store, int64_t ns) {
    g_autoptr(GList) lanes = g_hash_table_get_values(store->lanes);
    for (GList *link = lanes; link; link = link->next) {
        uint64_t key = ((Lane *)link->data)->key;
        for (Lane *lane; (lane = g_hash_table_lookup(store->lanes, &key)) && has_expired(lane, ns);)
            evict_oldest(store, lane);
    }
}

void store_end_thread(Store *store, uint32_t thread, int64_t ns) {
    for (uint32_t stream = 0; stream < N_STREAMS; stream++) {
        Lane *lane = g_hash_table_lookup(store->lanes, &(uint64_t){ lane_key(thread, stream) });
        if (!lane || has_ended(lane))
            continue;
        lane->ended_ns = ns;
        store->cost_of_ended += lane->cost;
        set_cost(store, lane, lane->cost);
    }
}

bool store_holds_thread(const Store *store, uint32_t thread) {
    for (uint32_t stream = 0; stream < N_STREAMS; stream++)
        if (g_hash_table_contains(store->lanes, &(uint64_t){ lane_key(thread, stream) }))
            return true;
    return false;
}

void store_forget_counters(Store *store, const Tables *tables) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->carries);
    for (void *carry, *item; g_hash_table_iter_next(&iterator, &carry, &item);) {
        if (tables_process(tables, ((Carry *)carry)->process)->id != 0)
            continue;
        if (item)
            blocks_release(store->blocks, GPOINTER_TO_UINT(item));
        g_hash_table_iter_remove(&iterator);
    }
}

GHashTable *store_counters_before(const Store *store, GHashTable *first_kept) {
    GHashTable *carries = carries_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->carries);
    for (void *carry; g_hash_table_iter_next(&iterator, &carry, NULL);)
        carries_merge(carries, carry);

    g_hash_table_iter_init(&iterator, store->lanes);
    for (Lane *lane; g_hash_table_iter_next(&iterator, NULL, (void **)&lane);) {
        const Record *end = first_kept ? g_hash_table_lookup(first_kept, lane) : NULL;
        for (const GList *link = lane->records.head; link && link->data != end; link = link->next) {
            const GArray *changes = ((const Record *)link->data)->carries;
            for (guint i = 0; changes && i < changes->len; i++)
                carries_merge(carries, &g_array_index(changes, Carry, i));
        }
    }
    return carries;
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
        g_hash_table_insert(store->carries, g_memdup2(blocks_peek(store->blocks, item), sizeof(Carry)),
                            GUINT_TO_POINTER(item));
    } else if (kind == ITEM_CHUNK && blocks_size(store->blocks, item) >= sizeof(ChunkHead)) {
        g_autofree Chunk *chunk = read_item(store, item);
        list_item(store, item, carries_of_chunk(tables, chunk));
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
