#include "daemon/manager/flight_restart.h"

#include <sys/stat.h>

#include "daemon/manager/entry.h"
#include "daemon/manager/outputs.h"
#include "daemon/sink/flight/unsaved_store.h"

#define SAVED_LATE_REASON "it had stopped before the daemon's restart"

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

/* Opens the session's channel on the memory that the last daemon left. */
static Store *adopt(Session *session, int fd, GError **error) {
    Channel *channel = session_channel(session);
    g_autoptr(Tables) tables = tables_new();
    Store *store = store_adopt(fd, keep_bytes(&channel->spec->keep), tables, error);
    if (store) {
        tables_reuse_missing_ids(tables);
        channel_resume(channel, g_steal_pointer(&tables), NULL);
    }
    return store;
}

/* If the last daemon's memory is lost, the session starts anew and says so. */
static Store *recover(Session *session, GError **error) {
    Channel *channel = session_channel(session);
    g_autoptr(GError) cause = NULL;
    int fd = store_memory_recover(session, entry_of(session)->path);
    Store *store = fd >= 0 ? adopt(session, fd, &cause) : NULL;
    if (store)
        return store;
    session_open(session);
    channel_warn(channel, "what it held before the daemon's restart is lost: %s",
                 cause ? cause->message
                       : "the daemon ended abruptly, and no service manager kept its memory");
    store_memory_forget(session);
    return store_new(keep_bytes(&channel->spec->keep), channel->tables, error);
}

static bool write_file(Session *session, Store *store, int64_t end_ns, GError **error) {
    Channel *channel = session_channel(session);
    const char *path = entry_of(session)->path;
    SnapshotWindow *window =
        snapshot_window_open(store, (WindowRange){ keep_horizon(channel->spec, end_ns), end_ns });
    snapshot_window_close(window, end_ns);
    store_detach(store);
    store_unref(store);

    FileTotals totals = { 0 };
    g_autoptr(GError) cause = NULL;
    if (!snapshot_window_save(window, NULL, path, &totals, &cause)) {
        Charge charge = charge_open(channel->runtime->quotas, channel->owner, RESOURCE_KEPT_BYTES);
        charge_force(&charge, keep_bytes(&channel->spec->keep));
        channel->totals.n_events = window->store->n_events;
        unsaved_store_add(session, window, charge, path, SAVED_LATE_REASON);
        return fail(error, "%s" UNSAVED_REMARK, cause->message);
    }
    channel->totals.n_events = totals.n_events;
    channel->totals.n_bytes = totals.n_bytes;
    snapshot_window_free(window);
    store_memory_forget(session);
    return true;
}

void flight_resume_stopped(Session *session) {
    /* The last daemon may have saved the file as it shut down. */
    struct stat status;
    if (stat(entry_of(session)->path, &status) == 0) {
        session_channel(session)->totals.n_bytes = status.st_size;
        if (g_str_has_suffix(session_stop_reason(session) ?: "", UNSAVED_REMARK))
            session_correct_stop(session, SAVED_LATE_REASON, false);
        return;
    }

    g_autoptr(GError) error = NULL;
    int fd = store_memory_recover(session, entry_of(session)->path);
    Store *store = fd >= 0 ? adopt(session, fd, NULL) : NULL;
    if (store) {
        write_file(session, store, latest_time(store, session_channel(session)->tables), &error);
    } else {
        session_channel(session)->totals.n_events = 0;
        fail(&error, "its file could not be written, and what it held was lost when the daemon ended");
    }
    session_restore_as_stopped(session, NULL, false);
    session_correct_stop(session, error ? error->message : SAVED_LATE_REASON, error != NULL);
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
