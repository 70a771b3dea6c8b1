/*
 * A recorder's store passes from one daemon to the next through systemd's descriptor store, which works
 * however the first ended, or else as an image that an orderly shutdown leaves in the state folder.
 */
#include "daemon/lib/capture/chunk_replay.h"
#include "daemon/manager/state_folder.h"
#include "daemon/runtime/service.h"
#include "daemon/session/resume_points.h"
#include "daemon/sink/flight/flight.h"
#include "ipc/clock.h"

bool flight_outlives_daemon(const Session *session) {
    return session_keeps(session) && session->path && !session->is_transient;
}

char *flight_image_path(const Session *session) {
    return g_strconcat(session->path, ".kept", NULL);
}

static int64_t latest_time(const Store *store, const Tables *tables) {
    int64_t ns = MAX(tables_about(tables)->begin_ns, tables_about(tables)->end_ns);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->lanes);
    for (Lane *lane; g_hash_table_iter_next(&iterator, NULL, (void **)&lane);)
        ns = MAX(ns, ((Record *)lane->records.tail->data)->info.max_ns);
    return ns;
}

static Bookmarks *make_bookmarks(Store *store, const Tables *tables, int64_t end_ns) {
    Bookmarks *bookmarks = bookmarks_new_empty(tables, end_ns);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, store->lanes);
    for (Lane *lane; g_hash_table_iter_next(&iterator, NULL, (void **)&lane);) {
        g_autofree Chunk *last = store_read(store, lane->records.tail->data);
        bookmarks_add(bookmarks, tables, last, lane->n_accounted);
    }
    return bookmarks;
}

static Store *recover(Session *session, Tables *tables, GError **error) {
    g_autofree char *image_path = flight_image_path(session);
    int fd = service_take_memory(session);
    fd = fd >= 0 ? fd : blocks_load(image_path);
    /* Were it to stay, it could come back after the events that follow it. */
    unlink(image_path);
    if (fd >= 0)
        return store_adopt(fd, keep_bytes(&session->spec.keep), tables, error);
    fail(error, "the daemon ended abruptly, and no service manager kept its memory");
    return NULL;
}

static bool write_file(Session *session, Store *store, int64_t end_ns, GError **error) {
    int64_t keep_ns = time_clamp(session->spec.keep.ns);
    Excerpt *excerpt = excerpt_open(store, (Extent){ keep_ns ? end_ns - keep_ns : -TIME_LIMIT_NS, end_ns });
    excerpt_close(excerpt, session->tables, end_ns);
    FileTotals totals = { 0 };
    bool saved = excerpt_save(excerpt, NULL, session->path, &totals, error);
    session->status.n_events = totals.n_events;
    session->status.n_bytes = totals.n_bytes;
    excerpt_free(excerpt);
    store_unref(store);
    service_forget_memory(session);
    g_clear_pointer(&session->tables, tables_free);
    return saved;
}

bool flight_resume(Session *session, bool goes_on, int64_t *ret_end_ns, GError **error) {
    g_autoptr(GError) cause = NULL;
    session->tables = tables_new();
    Store *store = recover(session, session->tables, &cause);
    if (!store) {
        session_reset_tables(session);
        session_warn(session, "what it held before the daemon's restart is lost: %s", cause->message);
        service_forget_memory(session);
        store = store_new(keep_bytes(&session->spec.keep), error);
    }
    if (!store) {
        g_clear_pointer(&session->tables, tables_free);
        return false;
    }

    *ret_end_ns = latest_time(store, session->tables);
    if (!goes_on)
        return write_file(session, store, *ret_end_ns, error);
    tables_reuse_missing_ids(session->tables);
    session->bookmarks = make_bookmarks(store, session->tables, *ret_end_ns);
    return flight_open_with(session, store, error);
}
