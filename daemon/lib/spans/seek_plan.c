#include "daemon/lib/spans/seek_plan.h"

#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/spans/process_events.h"

/* Stands for every counter of a process, for the sets in chunks that have no digest. */
#define ANY_NAME UINT32_MAX

typedef struct Sets {
    NameKey key;
    int64_t last_before_range_ns; /* one is known to be at this time */
    int64_t last_ns;              /* none that matters is later */
} Sets;

typedef struct KeyedNumber {
    NameKey key;
    int64_t number;
} KeyedNumber;

struct Prelude {
    const Capture *capture;
    const Tables *tables;
    int64_t from_ns;
    GHashTable *sets;         /* Sets, by process */
    GHashTable *n_open;       /* KeyedNumber, by thread: async spans */
    GHashTable *foreign_ends; /* KeyedNumber, by process: when a thread first ended a span not its own */
    bool *tangled;            /* by process: its async events have to be read */
};

typedef void EventHandler(Prelude *prelude, const ChunkInfo *info, const Event *event);

static const ChunkInfo *info_at(const Prelude *prelude, size_t position) {
    return &g_array_index(capture_chunks(prelude->capture), ChunkEntry, position).info;
}

static uint32_t process_of(const Prelude *prelude, const ChunkInfo *info) {
    return tables_process(prelude->tables, tables_thread(prelude->tables, info->thread)->process)->id;
}

static NameKey key_of(const Prelude *prelude, uint32_t owner, const Event *event) {
    return (NameKey){ owner, tables_name_id(prelude->tables, event->site), event->id };
}

static void *find_or_add(GHashTable *table, const void *initial, size_t size) {
    void *entry = g_hash_table_lookup(table, initial);
    if (!entry)
        g_hash_table_add(table, entry = g_memdup2(initial, size));
    return entry;
}

static Sets *sets_of(Prelude *prelude, NameKey key) {
    return find_or_add(prelude->sets, &(Sets){ key, INT64_MIN, INT64_MIN }, sizeof(Sets));
}

static void note_set(Prelude *prelude, const ChunkInfo *info, const Event *event) {
    Sets *sets = sets_of(prelude, key_of(prelude, process_of(prelude, info), event));
    sets->last_ns = MAX(sets->last_ns, event->ns);
    if (event->ns < prelude->from_ns)
        sets->last_before_range_ns = MAX(sets->last_before_range_ns, event->ns);
}

static void note_async(Prelude *prelude, const ChunkInfo *info, const Event *event) {
    KeyedNumber none = { key_of(prelude, info->thread, event) };
    KeyedNumber *open = find_or_add(prelude->n_open, &none, sizeof(none));
    open->number += event->kind == EVENT_ASYNC_BEGIN ? 1 : -1;
    if (open->number < 0) {
        KeyedNumber end = { key_of(prelude, process_of(prelude, info), event), event->ns };
        KeyedNumber *first = find_or_add(prelude->foreign_ends, &end, sizeof(end));
        first->number = MIN(first->number, event->ns);
    }
    if (open->number <= 0)
        g_hash_table_remove(prelude->n_open, open);
}

static void note_event(Prelude *prelude, const ChunkInfo *info, const Event *event) {
    if (event->kind == EVENT_COUNTER_SET)
        note_set(prelude, info, event);
    else if (event->kind == EVENT_ASYNC_BEGIN || event->kind == EVENT_ASYNC_END)
        note_async(prelude, info, event);
}

static void note_reuse(Prelude *prelude, const ChunkInfo *info, const Event *event) {
    NameKey key = key_of(prelude, process_of(prelude, info), event);
    const KeyedNumber *end = g_hash_table_lookup(prelude->foreign_ends, &key);
    prelude->tangled[key.owner] |= event->kind == EVENT_ASYNC_BEGIN && end && end->number <= event->ns;
}

static void assume_the_worst(Prelude *prelude, const ChunkInfo *info) {
    Sets *any = sets_of(prelude, (NameKey){ process_of(prelude, info), ANY_NAME });
    if (info->kinds & 1U << EVENT_COUNTER_SET)
        any->last_ns = MAX(any->last_ns, info->max_ns);
    prelude->tangled[any->key.owner] |= (info->kinds & ASYNC_KINDS) != 0;
}

static void visit_digests(Prelude *prelude, EventHandler *handler) {
    for (guint i = 0; i < capture_chunks(prelude->capture)->len; i++) {
        const ChunkInfo *info = info_at(prelude, i);
        if (info->min_ns >= prelude->from_ns)
            continue;
        g_autofree Chunk *digest = capture_chunk_digest(prelude->capture, i);
        if (!digest) {
            assume_the_worst(prelude, info);
            continue;
        }

        ChunkReader reader;
        chunk_reader_init(&reader, digest, tables_n_sites(prelude->tables), NULL);
        for (Event event; chunk_reader_next(&reader, &event);)
            handler(prelude, info, &event);
    }
}

Prelude *prelude_new(const Capture *capture, int64_t from_ns) {
    Prelude *prelude = g_new(Prelude, 1);
    *prelude = (Prelude){ capture, capture_tables(capture), from_ns };
    prelude->sets = g_hash_table_new_full(name_key_hash, name_key_equal, g_free, NULL);
    prelude->n_open = g_hash_table_new_similar(prelude->sets);
    prelude->foreign_ends = g_hash_table_new_similar(prelude->sets);
    prelude->tangled = g_new0(bool, tables_n_processes(prelude->tables));
    visit_digests(prelude, note_event);
    visit_digests(prelude, note_reuse);
    return prelude;
}

void prelude_free(Prelude *prelude) {
    if (!prelude)
        return;
    g_hash_table_unref(prelude->sets);
    g_hash_table_unref(prelude->n_open);
    g_hash_table_unref(prelude->foreign_ends);
    g_free(prelude->tangled);
    g_free(prelude);
}

static bool sum_will_do(Prelude *prelude, const ChunkInfo *info, const Event *sum) {
    const Sets *own = sets_of(prelude, key_of(prelude, process_of(prelude, info), sum));
    const Sets *any = sets_of(prelude, (NameKey){ own->key.owner, ANY_NAME });
    return info->max_ns < own->last_before_range_ns || info->min_ns > MAX(own->last_ns, any->last_ns);
}

Chunk *prelude_digest(Prelude *prelude, size_t position) {
    const ChunkInfo *info = info_at(prelude, position);
    if (info->max_ns >= prelude->from_ns ||
        (info->kinds & ASYNC_KINDS && prelude->tangled[process_of(prelude, info)]))
        return NULL;
    g_autofree Chunk *digest = capture_chunk_digest(prelude->capture, position);
    if (!digest)
        return NULL;

    ChunkReader reader;
    chunk_reader_init(&reader, digest, tables_n_sites(prelude->tables), NULL);
    for (Event event; chunk_reader_next(&reader, &event);)
        if (event.kind == EVENT_COUNTER_ADD && !sum_will_do(prelude, info, &event))
            return NULL;
    return g_steal_pointer(&digest);
}
