#include "daemon/sink/flight/unsaved_store.h"

#include <sys/statvfs.h>

#include "daemon/lib/base/units.h"
#include "daemon/runtime/file_job.h"
#include "daemon/sink/flight/store_memory.h"
#include "daemon/sink/flight/window_writer.h"
#include "ipc/clock.h"

#define CHECK_INTERVAL_NS (500 * NS_PER_MS)
/* Free space is not the only thing that can change, so a write is also tried this often. */
#define RETRY_INTERVAL_NS (60 * NS_PER_S)

typedef struct UnsavedStore {
    Session *session;
    uint64_t session_id;
    char *memory_name;
    SnapshotWindow *window;
    Charge charge;
    const char *path;
    char *stop_reason;
    Timer timer;
    bool is_last_try;

    /* The worker sets these. */
    uint64_t n_free_blocks; /* at the last try */
    int64_t tried_ns;
    bool is_saved;
    FileTotals totals;
} UnsavedStore;

static GQueue unsaved_stores;

static bool is_wanted(const UnsavedStore *unsaved) {
    return session_state(unsaved->session) != SESSION_DELETED &&
           session_id(unsaved->session) == unsaved->session_id;
}

static void try_to_save(void *context) {
    UnsavedStore *unsaved = context;
    g_autofree char *folder = g_path_get_dirname(unsaved->path);
    struct statvfs disk;
    uint64_t n_free_blocks = statvfs(folder, &disk) == 0 ? disk.f_bavail : 0;
    if (n_free_blocks <= unsaved->n_free_blocks && monotonic_ns() < unsaved->tried_ns + RETRY_INTERVAL_NS &&
        !unsaved->is_last_try)
        return;
    unsaved->n_free_blocks = n_free_blocks;
    unsaved->tried_ns = monotonic_ns();
    unsaved->is_saved = snapshot_window_save(unsaved->window, NULL, unsaved->path, &unsaved->totals, NULL);
}

static void unsaved_store_free(UnsavedStore *unsaved) {
    if (unsaved->is_saved || !unsaved->is_last_try)
        store_memory_forget_named(unsaved->memory_name);
    g_queue_remove(&unsaved_stores, unsaved);
    snapshot_window_free(unsaved->window);
    charge_refund(&unsaved->charge);
    session_unref(unsaved->session);
    g_free(unsaved->memory_name);
    g_free(unsaved->stop_reason);
    g_free(unsaved);
}

static void finish_try(void *context) {
    UnsavedStore *unsaved = context;
    Channel *channel = session_channel(unsaved->session);
    if (!unsaved->is_saved && !unsaved->is_last_try) {
        timer_arm(&unsaved->timer, channel->runtime->loop, monotonic_ns() + CHECK_INTERVAL_NS);
        return;
    }
    if (unsaved->is_saved && is_wanted(unsaved)) {
        channel->totals.n_events = unsaved->totals.n_events;
        channel->totals.n_bytes = unsaved->totals.n_bytes;
        session_correct_stop(unsaved->session, unsaved->stop_reason, false);
    } else if (session_state(unsaved->session) == SESSION_DELETED && !channel->runtime->is_stopping) {
        file_remove_on(channel->runtime->disk_worker, g_strdup(unsaved->path));
    }
    unsaved_store_free(unsaved);
}

/* A shutdown leaves every session in the state DELETED, though their files stay. */
static void on_timer(void *context) {
    UnsavedStore *unsaved = context;
    Runtime *runtime = session_channel(unsaved->session)->runtime;
    unsaved->is_last_try = runtime->is_stopping && session_id(unsaved->session) == unsaved->session_id;
    if (unsaved->is_last_try || is_wanted(unsaved))
        worker_submit(runtime->snapshot_worker, try_to_save, finish_try, unsaved);
    else
        unsaved_store_free(unsaved);
}

void unsaved_store_add(Session *session, SnapshotWindow *window, Charge charge, const char *path,
                       const char *stop_reason) {
    UnsavedStore *unsaved = g_new(UnsavedStore, 1);
    *unsaved = (UnsavedStore){
        session_ref(session),  session_id(session),   store_memory_name(session), window, charge, path,
        g_strdup(stop_reason), { on_timer, unsaved }, .tried_ns = monotonic_ns()
    };
    g_queue_push_tail(&unsaved_stores, unsaved);
    timer_arm(&unsaved->timer, session_channel(session)->runtime->loop, 0);
}

SnapshotWindow *unsaved_store_window(const Session *session) {
    for (const GList *link = unsaved_stores.head; link; link = link->next) {
        const UnsavedStore *unsaved = link->data;
        if (unsaved->session == session && is_wanted(unsaved))
            return snapshot_window_ref(unsaved->window);
    }
    return NULL;
}
