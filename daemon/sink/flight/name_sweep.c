#include "daemon/sink/flight/name_sweep.h"

#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/capture/stacks.h"
#include "daemon/lib/capture/sweep.h"
#include "daemon/sink/flight/snapshot_window.h"
#include "ipc/clock.h"

#define MIN_GROWTH MIB
#define SLICE_NS (2 * NS_PER_MS)
#define HURRIED_SLICE_NS (15 * NS_PER_MS)
/* The names of evicted chunks may all be in use still,
 * so they alone cause a sweep no more often than this. */
#define REST_NS (30 * NS_PER_S)
#define OVERFLOW_FACTOR 4
#define STACK_MEMORY 384 /* of a stack's row, and of its frame's if that is new too */

/* In a list of used rows, this bit tells a stack's id from a site's. */
#define ROW_IS_STACK (1U << 31)

/* Returns true the first time that a pass meets the row. */
static inline bool meet(NameSweep *sweep, uint32_t row) {
    GArray *stamps = sweep->stamps[row >= ROW_IS_STACK];
    uint32_t id = row & ~ROW_IS_STACK;
    if (id == 0 || id >= stamps->len || g_array_index(stamps, uint32_t, id) == sweep->stamp)
        return false;
    g_array_index(stamps, uint32_t, id) = sweep->stamp;
    return true;
}

static void begin_pass(NameSweep *sweep) {
    const Tables *tables = sweep->store->context.tables;
    const uint32_t n_rows[] = { tables_n_sites(tables), tables_n_stacks(tables) };
    for (size_t i = 0; i < G_N_ELEMENTS(n_rows); i++) {
        sweep->stamps[i] = sweep->stamps[i] ?: g_array_new(false, true, sizeof(uint32_t));
        g_array_set_size(sweep->stamps[i], n_rows[i]);
    }
    sweep->stamp++;
}

static inline void list_row(NameSweep *sweep, GArray *rows, uint32_t row) {
    if (G_UNLIKELY(meet(sweep, row)))
        g_array_append_val(rows, row);
}

/* Passes over plain begins and ends, and over compact arguments, whose keys have been met before. */
static void list_plain_run(NameSweep *sweep, GArray *rows, ChunkReader *reader) {
    const uint8_t *at = reader->at;
    uint32_t tag, unused;
    for (const uint8_t *next = at; reader->end - at >= PLAIN_EVENT_MAX_SIZE && varint_get_short(&next, &tag);
         at = next) {
        if (!(tag & 1) || tag == (CHUNK_OP_SAME_ARG << 2 | 3))
            continue;
        if ((tag & 2 && tag != (CHUNK_OP_STEP_ARG << 2 | 3)) || !varint_get_short(&next, &unused))
            break;
        if (!(tag & 2))
            list_row(sweep, rows, tag >> 2);
    }
    reader->at = at;
}

static void list_event(NameSweep *sweep, GArray *rows, const Event *event) {
    list_row(sweep, rows, event->site);
    list_row(sweep, rows, event->track);
    list_row(sweep, rows, (event->stack ?: sample_stack(event)) | ROW_IS_STACK);
    if (event->kind != EVENT_SAMPLE || sample_stack(event))
        return;
    /* A store that was adopted from version 0.1 has samples which list their sites. */
    Backtrace sites;
    sample_sites(sweep->store->context.tables, event, &sites);
    for (uint32_t i = 0; i < sites.depth; i++)
        list_row(sweep, rows, sites.ids[i]);
}

static void list_used_rows(NameSweep *sweep, StoredChunk *stored) {
    g_autofree Chunk *chunk = store_read(sweep->store, stored);
    GArray *rows = stored->used_rows = g_array_new(false, false, sizeof(uint32_t));
    g_queue_unlink(&sweep->store->unlisted, &stored->unlisted_link);
    ChunkReader reader;
    OpenSpan open[CHUNK_MAX_FRAMES];
    if (!chunk_reader_init(&reader, chunk, UINT32_MAX, open))
        return;

    begin_pass(sweep);
    for (uint32_t i = 0; i < MIN(chunk->info.depth, CHUNK_MAX_FRAMES); i++)
        list_row(sweep, rows, open[i].site);
    for (Event event; list_plain_run(sweep, rows, &reader), chunk_reader_next(&reader, &event);)
        list_event(sweep, rows, &event);
}

/* These two return the memory of the rows that nothing had marked before. */
static size_t mark_site(NameSweep *sweep, Tables *tables, uint32_t site) {
    if (!meet(sweep, site))
        return 0;
    sweep_mark_site(tables, site);
    /* To measure a site means reading its texts, which are seldom in the cache. */
    uint32_t *size = &g_array_index(sweep->site_sizes, uint32_t, site);
    *size = *size ?: site_memory(tables, site);
    return *size;
}

static size_t mark_stack(NameSweep *sweep, Tables *tables, uint32_t id) {
    size_t size = 0;
    sweep_mark_stack(tables, id);
    for (; meet(sweep, id | ROW_IS_STACK); id = tables_stack(tables, id)->parent)
        size += STACK_MEMORY +
                mark_site(sweep, tables, tables_frame(tables, tables_stack(tables, id)->frame)->function);
    return size;
}

static size_t mark_chunk(NameSweep *sweep, Tables *tables, const StoredChunk *stored) {
    size_t size = stored->used_rows->len * sizeof(uint32_t);
    for (guint i = 0; i < stored->used_rows->len; i++) {
        uint32_t row = g_array_index(stored->used_rows, uint32_t, i);
        size += row & ROW_IS_STACK ? mark_stack(sweep, tables, row & ~ROW_IS_STACK)
                                   : mark_site(sweep, tables, row);
    }
    return size;
}

static void mark_events(NameSweep *sweep, Tables *tables, GBytes *list) {
    EventListReader reader = event_list_read(list);
    for (Event event; event_list_next(&reader, &event);)
        mark_site(sweep, tables, event.site);
}

/* A past has paid for its names already. */
static void mark_past(NameSweep *sweep, Tables *tables, const ProcessPast *past) {
    for (const GList *link = past->counters.head; link; link = link->next)
        mark_site(sweep, tables, ((const PastCounter *)link->data)->state.site);
    for (const GList *link = past->async.head; link; link = link->next)
        mark_events(sweep, tables, ((const PastAsync *)link->data)->events);
}

static void mark_lane(NameSweep *sweep, Tables *tables, StoreLane *lane) {
    int64_t change = 0;
    mark_events(sweep, tables, lane->details);
    for (GList *link = lane->chunks.tail; link; link = link->prev) {
        StoredChunk *stored = link->data;
        size_t size = mark_chunk(sweep, tables, stored);
        /* A chunk without events may be one that is never evicted, so it can pay for nothing. */
        if (stored->info.n_events == 0)
            size = 0;
        change += (int64_t)size - (int64_t)stored->name_bytes;
        stored->name_bytes = size;
    }
    store_count_names(sweep->store, lane, change);
}

/* A window that is closed has its own copy of the tables. */
static void mark_window(NameSweep *sweep, Tables *tables, const SnapshotWindow *window) {
    FOR_EACH_VALUE(WindowLane, lane, window->lanes) {
        mark_events(sweep, tables, lane->details);
        FOR_EACH_IN(StoredChunk, stored, lane->chunks)
            mark_chunk(sweep, tables, stored);
    }
    FOR_EACH_VALUE(CounterState, counter, window->counters)
        mark_site(sweep, tables, counter->site);
    FOR_EACH_IN(GBytes, events, window->async)
        mark_events(sweep, tables, events);
}

static void mark_store(NameSweep *sweep, Tables *tables) {
    Store *store = sweep->store;
    while (store->unlisted.head)
        list_used_rows(sweep, store->unlisted.head->data);
    begin_pass(sweep);
    sweep->site_sizes = sweep->site_sizes ?: g_array_new(false, true, sizeof(uint32_t));
    g_array_set_size(sweep->site_sizes, tables_n_sites(tables));
    FOR_EACH_VALUE(StoreProcess, process, store->processes)
        mark_past(sweep, tables, &process->past);
    FOR_EACH_VALUE(StoreLane, lane, store->lanes)
        mark_lane(sweep, tables, lane);
    FOR_EACH_IN(SnapshotWindow, window, store->open_windows)
        mark_window(sweep, tables, window);
    for (uint32_t site = 0; site < sweep->site_sizes->len; site++)
        if (meet(sweep, site))
            g_array_index(sweep->site_sizes, uint32_t, site) = 0;
}

static bool is_overflowing(const NameSweep *sweep) {
    return tables_size(sweep->store->context.tables) > OVERFLOW_FACTOR * sweep->store->name_room;
}

/* The reader of a live stream keeps every row that it has been sent,
 * so no id may get a new meaning under it. */
static bool is_followed(const NameSweep *sweep) {
    FOR_EACH_IN(Sink, sink, session_channel(sweep->session)->sinks)
        if (sink->ops->cut_off)
            return true;
    return false;
}

static void cut_off_live_streams(Channel *channel) {
    for (guint i = channel->sinks->len; i-- > 0;) {
        Sink *sink = channel->sinks->pdata[i];
        if (!sink->ops->cut_off)
            continue;
        channel_warn(channel,
                     "a live reader was cut off, because the session had too many names to keep them all");
        sink->ops->cut_off(sink);
    }
}

static void finish(NameSweep *sweep) {
    Channel *channel = session_channel(sweep->session);
    sweep->is_finishing = true;
    if (is_overflowing(sweep)) {
        cut_off_live_streams(channel);
        sweep->on_overflow(sweep->context);
    }
    if (!is_followed(sweep)) {
        /* After a flush, every id that a source has written is in the store. */
        session_flush(sweep->session, NULL, NULL);
        sweep_begin(channel->tables);
        mark_store(sweep, channel->tables);
        session_finish_sweep(sweep->session);
        sweep->size_after = tables_size(channel->tables);
        sweep->finished_ns = monotonic_ns();
        sweep->store->evicted_name_bytes = 0;
        store_make_room(sweep->store);
    }
    sweep->is_finishing = false;
}

/* Each sweep visits all rows, so sweeps come less often as the tables grow. */
static size_t growth_between_sweeps(const NameSweep *sweep) {
    return CLAMP(sweep->size_after / 4, MIN_GROWTH, sweep->store->name_room / 8);
}

static void run_slice(void *context) {
    NameSweep *sweep = context;
    GQueue *unlisted = &sweep->store->unlisted;
    bool is_behind =
        tables_size(sweep->store->context.tables) > sweep->size_after + 2 * growth_between_sweeps(sweep);
    int64_t until_ns = monotonic_ns() + (is_behind ? HURRIED_SLICE_NS : SLICE_NS);
    /* The oldest chunks come last, since they may be evicted first. */
    while (unlisted->tail && monotonic_ns() < until_ns)
        list_used_rows(sweep, unlisted->tail->data);
    if (unlisted->tail)
        timer_arm(&sweep->timer, session_channel(sweep->session)->runtime->loop, monotonic_ns());
    else
        finish(sweep);
}

static bool is_due(const NameSweep *sweep, size_t size) {
    if (is_followed(sweep) && !is_overflowing(sweep))
        return false;
    size_t growth = growth_between_sweeps(sweep);
    return size >= sweep->size_after + growth ||
           (sweep->store->evicted_name_bytes >= growth && monotonic_ns() >= sweep->finished_ns + REST_NS);
}

void name_sweep_check(NameSweep *sweep, StoredChunk *added) {
    Channel *channel = session_channel(sweep->session);
    /* A session with a file keeps all its rows. */
    if (!channel->identities.forgets_rows || sweep->is_finishing)
        return;
    size_t size = tables_size(channel->tables);
    sweep->size_after = MIN(sweep->size_after, size);
    if (!sweep->timer.position && is_due(sweep, size)) {
        sweep->timer = (Timer){ run_slice, sweep };
        timer_arm(&sweep->timer, channel->runtime->loop, 0);
    }
    /* Otherwise a flood could add chunks faster than the slices list them. */
    if (sweep->timer.position && added)
        list_used_rows(sweep, added);
}

void name_sweep_clear(NameSweep *sweep) {
    timer_disarm(&sweep->timer);
    g_clear_pointer(&sweep->site_sizes, g_array_unref);
    for (size_t i = 0; i < G_N_ELEMENTS(sweep->stamps); i++)
        g_clear_pointer(&sweep->stamps[i], g_array_unref);
}
