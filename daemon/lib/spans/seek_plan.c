#include "daemon/lib/spans/seek_plan.h"

#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/spans/name_key.h"

/* This name stands for every counter of a process. A chunk with no summary may set any of them. */
#define ANY_NAME UINT32_MAX

typedef struct Sets {
    NameKey key;
    int64_t last_before_range_ns; /* A set is known to be at this time. */
    int64_t last_ns;              /* No set that matters is later. */
} Sets;

typedef struct KeyedNumber {
    NameKey key;
    int64_t number;
} KeyedNumber;

struct SeekPlan {
    const Capture *capture;
    const Tables *tables;
    int64_t from_ns;
    GHashTable *sets;         /* Sets, by process */
    GHashTable *n_open;       /* KeyedNumber, by thread: async spans */
    GHashTable *foreign_ends; /* KeyedNumber, by process: when a thread first ended a span not its own */
    bool *has_gaps;   /* by process: whether the times of all its adds matter, as they do around a gap */
    bool *reuses_ids; /* by process: whether its async events have to be read in full */
};

typedef void EventHandler(SeekPlan *plan, const ChunkInfo *info, const Event *event);

static const ChunkInfo *info_at(const SeekPlan *plan, size_t position) {
    return &g_array_index(capture_chunks(plan->capture), ChunkEntry, position).info;
}

static uint32_t process_of(const SeekPlan *plan, const ChunkInfo *info) {
    return tables_process(plan->tables, tables_thread(plan->tables, info->thread)->process)->id;
}

static NameKey key_of(const SeekPlan *plan, uint32_t owner, const Event *event) {
    return (NameKey){ owner, tables_name_id(plan->tables, event->site), event->id };
}

static void *find_or_add(GHashTable *table, const void *initial, size_t size) {
    void *entry = g_hash_table_lookup(table, initial);
    if (!entry)
        g_hash_table_add(table, entry = g_memdup2(initial, size));
    return entry;
}

static Sets *sets_of(SeekPlan *plan, NameKey key) {
    return find_or_add(plan->sets, &(Sets){ key, INT64_MIN, INT64_MIN }, sizeof(Sets));
}

static void note_set(SeekPlan *plan, const ChunkInfo *info, const Event *event) {
    Sets *sets = sets_of(plan, key_of(plan, process_of(plan, info), event));
    sets->last_ns = MAX(sets->last_ns, event->ns);
    if (event->ns < plan->from_ns)
        sets->last_before_range_ns = MAX(sets->last_before_range_ns, event->ns);
}

static void note_async(SeekPlan *plan, const ChunkInfo *info, const Event *event) {
    KeyedNumber none = { key_of(plan, info->thread, event) };
    KeyedNumber *open = find_or_add(plan->n_open, &none, sizeof(none));
    open->number += event->kind == EVENT_ASYNC_BEGIN ? 1 : -1;
    if (open->number < 0) {
        KeyedNumber end = { key_of(plan, process_of(plan, info), event), event->ns };
        KeyedNumber *first = find_or_add(plan->foreign_ends, &end, sizeof(end));
        first->number = MIN(first->number, event->ns);
    }
    if (open->number <= 0)
        g_hash_table_remove(plan->n_open, open);
}

static void note_event(SeekPlan *plan, const ChunkInfo *info, const Event *event) {
    if (event->kind == EVENT_COUNTER_SET)
        note_set(plan, info, event);
    else if (event->kind == EVENT_ASYNC_BEGIN || event->kind == EVENT_ASYNC_END)
        note_async(plan, info, event);
}

static void note_reuse(SeekPlan *plan, const ChunkInfo *info, const Event *event) {
    NameKey key = key_of(plan, process_of(plan, info), event);
    const KeyedNumber *end = g_hash_table_lookup(plan->foreign_ends, &key);
    plan->reuses_ids[key.owner] |= event->kind == EVENT_ASYNC_BEGIN && end && end->number <= event->ns;
}

static void note_missing_summary(SeekPlan *plan, const ChunkInfo *info) {
    Sets *any = sets_of(plan, (NameKey){ process_of(plan, info), ANY_NAME });
    if (info->kinds & 1U << EVENT_COUNTER_SET)
        any->last_ns = MAX(any->last_ns, info->max_ns);
    plan->reuses_ids[any->key.owner] |= (info->kinds & ASYNC_KINDS) != 0;
}

static void visit_summaries(SeekPlan *plan, EventHandler *handler) {
    for (guint i = 0; i < capture_chunks(plan->capture)->len; i++) {
        const ChunkInfo *info = info_at(plan, i);
        if (info->min_ns >= plan->from_ns)
            continue;
        plan->has_gaps[process_of(plan, info)] |= (info->kinds & 1U << EVENT_GAP) != 0;
        g_autofree Chunk *summary = capture_chunk_summary(plan->capture, i);
        if (!summary) {
            note_missing_summary(plan, info);
            continue;
        }

        ChunkReader reader;
        chunk_reader_init(&reader, summary, tables_n_sites(plan->tables), NULL);
        for (Event event; chunk_reader_next(&reader, &event);)
            handler(plan, info, &event);
    }
}

SeekPlan *seek_plan_new(const Capture *capture, int64_t from_ns) {
    SeekPlan *plan = g_new(SeekPlan, 1);
    *plan = (SeekPlan){ capture, capture_tables(capture), from_ns };
    plan->sets = g_hash_table_new_full(name_key_hash, name_key_equal, g_free, NULL);
    plan->n_open = g_hash_table_new_similar(plan->sets);
    plan->foreign_ends = g_hash_table_new_similar(plan->sets);
    plan->reuses_ids = g_new0(bool, tables_n_processes(plan->tables));
    plan->has_gaps = g_new0(bool, tables_n_processes(plan->tables));
    visit_summaries(plan, note_event);
    visit_summaries(plan, note_reuse);
    return plan;
}

void seek_plan_free(SeekPlan *plan) {
    if (!plan)
        return;
    g_hash_table_unref(plan->sets);
    g_hash_table_unref(plan->n_open);
    g_hash_table_unref(plan->foreign_ends);
    g_free(plan->reuses_ids);
    g_free(plan->has_gaps);
    g_free(plan);
}

/* The order of the adds does not matter if all of them come before the last set, or all after it. */
static bool sum_is_exact(SeekPlan *plan, const ChunkInfo *info, const Event *sum) {
    const Sets *own = sets_of(plan, key_of(plan, process_of(plan, info), sum));
    const Sets *any = sets_of(plan, (NameKey){ own->key.owner, ANY_NAME });
    return info->max_ns < own->last_before_range_ns || info->min_ns > MAX(own->last_ns, any->last_ns);
}

Chunk *seek_plan_summary(SeekPlan *plan, size_t position) {
    const ChunkInfo *info = info_at(plan, position);
    if (info->max_ns >= plan->from_ns || plan->has_gaps[process_of(plan, info)] ||
        (info->kinds & ASYNC_KINDS && plan->reuses_ids[process_of(plan, info)]))
        return NULL;
    g_autofree Chunk *summary = capture_chunk_summary(plan->capture, position);
    if (!summary)
        return NULL;

    ChunkReader reader;
    chunk_reader_init(&reader, summary, tables_n_sites(plan->tables), NULL);
    for (Event event; chunk_reader_next(&reader, &event);)
        if (event.kind == EVENT_COUNTER_ADD && !sum_is_exact(plan, info, &event))
            return NULL;
    return g_steal_pointer(&summary);
}
