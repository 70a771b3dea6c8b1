#include "daemon/sink/flight/finalize.h"

#include <unistd.h>

#include "daemon/runtime/file_job.h"
#include "daemon/runtime/log.h"
#include "daemon/sink/flight/pending_snapshot.h"
#include "daemon/sink/flight/unsaved_store.h"
#include "daemon/sink/flight/window_writer.h"

typedef struct Finalization {
    Session *session;
    Store *store;
    Charge charge; /* the recorder's, while its store waits for the disk */
    FlightTarget target;
    SinkCallback *done;
    void *context;

    SnapshotWindow *window; /* NULL if no file is to be written */
    char *image_path;       /* NULL if no image is */
    FileTotals totals;
    GError *error;
} Finalization;

static void write_out(void *context) {
    Finalization *job = context;
    if (job->image_path)
        blocks_save(job->store->blocks, job->image_path, &job->error);
    else if (job->window && job->target.fd >= 0)
        snapshot_window_write_to(job->window, NULL, job->target.fd, false, &job->totals, &job->error);
    else if (job->window)
        snapshot_window_save(job->window, NULL, job->target.path, &job->totals, &job->error);
    if (job->target.fd >= 0)
        close(job->target.fd);
}

static void note_file_written(const Finalization *job) {
    Channel *channel = session_channel(job->session);
    channel->totals.n_overwritten +=
        channel->totals.n_events - MIN(channel->totals.n_events, job->totals.n_events);
    channel->totals.n_events = job->totals.n_events;
    if (job->target.outlives_daemon)
        store_memory_forget(job->session);
    /* The session was deleted while its file was being written. */
    if (session_state(job->session) == SESSION_DELETED && !channel->runtime->is_stopping && job->target.path)
        file_remove_on(channel->runtime->disk_worker, g_strdup(job->target.path));
}

static void keep_unsaved(Finalization *job) {
    unsaved_store_add(job->session, g_steal_pointer(&job->window), job->charge, job->target.path,
                      session_stop_reason(job->session));
    job->charge.amount = 0;
    g_autoptr(GError) cause = g_steal_pointer(&job->error);
    fail(&job->error, "%s" UNSAVED_REMARK, cause->message);
}

static void finish(void *context) {
    g_autofree Finalization *job = context;
    g_autoptr(Session) session = job->session;
    if (job->window && job->error && job->target.outlives_daemon)
        keep_unsaved(job);
    else if (job->window)
        note_file_written(job);
    g_autoptr(GError) error = job->error;
    if (job->image_path && error)
        log_line(LOG_ERR, "session %s may lose what it holds: %s", session_name(session), error->message);
    if (job->done)
        job->done(job->context, job->totals.n_bytes, error);

    snapshot_window_free(job->window);
    store_unref(job->store);
    charge_refund(&job->charge);
    g_free(job->image_path);
}

void store_finalize(Session *session, Store *store, Charge charge, FlightTarget target, SinkEnd end,
                    SinkCallback *done, void *context) {
    Finalization *job = g_new(Finalization, 1);
    *job = (Finalization){ session_ref(session), store, charge, target, done, context };
    if (end == SINK_SUSPEND && target.outlives_daemon)
        job->image_path = g_strconcat(target.path, IMAGE_SUFFIX, NULL);
    else if (end != SINK_DISCARD && (target.fd >= 0 || target.path))
        job->window = snapshot_window_of_recent(session, store, INT64_MAX);
    else if (target.outlives_daemon)
        store_memory_forget(session);
    store_detach(store);
    /* A session that is cleared needs the quota for its next store at once. */
    if (!job->window)
        charge_refund(&job->charge);
    worker_submit(session_channel(session)->runtime->snapshot_worker, write_out, finish, job);
}
