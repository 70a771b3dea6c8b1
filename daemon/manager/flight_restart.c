#include "daemon/manager/flight_restart.h"

#include "daemon/manager/entry.h"
#include "daemon/manager/outputs.h"

static int64_t latest_time(const Store *store, const Tables *tables) {
    int64_t ns = MAX(tables_about(tables)->begin_ns, tables_about(tables)->end_ns);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->lanes);
    for (StoreLane *lane; g_hash_table_iter_next(&iterator, NULL, (void **)&lane);)
        ns = MAX(ns, ((StoredChunk *)lane->chunks.tail->data)->info.max_ns);
    return ns;
}

static ResumePoints *make_resume_points(Store *store, const Tables *tables, int64_t end_ns) {
    ResumePoints *points = resume_points_new_empty(end_ns);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->lanes);
    for (StoreLane *lane; g_hash_table_iter_next(&iterator, NULL, (void **)&lane);) {
        g_autofree Chunk *last = store_read(store, lane->chunks.tail->data);
        resume_points_add(points, tables, last, lane->n_accounted);
    }
    return points;
}

/* Opens the session's channel on what the last daemon left. If that is lost, it starts anew and says so. */
static Store *recover(Session *session, GError **error) {
    Channel *channel = session_channel(session);
    uint64_t max_bytes = keep_bytes(&channel->spec->keep);
    g_autoptr(Tables) tables = tables_new();
    g_autoptr(GError) cause = NULL;
    int fd = store_memory_recover(session, entry_of(session)->path);
    Store *store = fd >= 0 ? store_adopt(fd, max_bytes, tables, &cause) : NULL;
    if (store) {
        tables_reuse_missing_ids(tables);
        channel_resume(channel, g_steal_pointer(&tables), NULL);
        return store;
    }
    session_open(session);
    channel_warn(channel, "what it held before the daemon's restart is lost: %s",
                 cause ? cause->message
                       : "the daemon ended abruptly, and no service manager kept its memory");
    store_memory_forget(session);
    return store_new(max_bytes, error);
}

static bool write_file(Session *session, Store *store, int64_t end_ns, GError **error) {
    Channel *channel = session_channel(session);
    SnapshotWindow *window =
        snapshot_window_open(store, (WindowRange){ keep_horizon(channel->spec, end_ns), end_ns });
    snapshot_window_close(window, channel->tables, end_ns);
    FileTotals totals = { 0 };
    bool is_saved = snapshot_window_save(window, NULL, entry_of(session)->path, &totals, error);
    channel->totals.n_events = totals.n_events;
    channel->totals.n_bytes = totals.n_bytes;
    snapshot_window_free(window);
    store_unref(store);
    store_memory_forget(session);
    return is_saved;
}

bool flight_resume(Session *session, bool goes_on, int64_t *ret_end_ns, GError **error) {
    Channel *channel = session_channel(session);
    Store *store = recover(session, error);
    if (!store)
        return false;
    *ret_end_ns = latest_time(store, channel->tables);
    if (!goes_on)
        return write_file(session, store, *ret_end_ns, error);
    channel->resume_points = make_resume_points(store, channel->tables, *ret_end_ns);
    return outputs_open_kept(session, store, error);
}
