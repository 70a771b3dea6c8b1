/* START: a worker looks up the pids, and then the session is opened and launched. */
#include <unistd.h>

#include "daemon/control/handlers.h"
#include "daemon/manager/outputs.h"
#include "daemon/runtime/closer.h"

typedef struct Start {
    Request *request;
    GArray *found; /* ProcessStat for each --pid; a pid of 0 where there is no such process */
} Start;

static void look_up_pids(void *context) {
    Start *start = context;
    const GPtrArray *pids = session_spec(start->request->session)->pids;
    for (guint i = 0; pids && i < pids->len; i++) {
        ProcessStat stat = { 0 };
        procfs_stat((pid_t)strtol(pids->pdata[i], NULL, 10), &stat);
        g_array_append_val(start->found, stat);
    }
}

static bool take_roots(Request *request, const GArray *found, GError **error) {
    for (guint i = 0; i < found->len; i++) {
        const ProcessStat *stat = &g_array_index(found, ProcessStat, i);
        const char *pid = session_spec(request->session)->pids->pdata[i];
        if (stat->key.pid == 0)
            return fail(error, "there is no process %s; 'tracedctl ps' lists those that can be traced", pid);
        if (stat->uid != request->peer.uid && !request->peer.is_admin)
            return fail(
                error,
                "permission denied: process %s is another user's, which takes root or the group tracedctl",
                pid);
        g_array_append_val(entry_of(request->session)->roots, stat->key);
    }
    return true;
}

static bool open_storage(Request *request, GError **error) {
    Session *session = request->session;
    session_open(session);
    if (request->message->storage == PB__REQUEST__STORAGE__STATE_FOLDER)
        return entry_choose_path(session, error) && outputs_open_in_state_folder(session, error);

    /*
     * Workers that all users share write to a passed file and close it, and the file's server might never
     * answer them.
     */
    if (request->message->storage == PB__REQUEST__STORAGE__PASSED_FILE && request->peer.uid != geteuid())
        return fail(error, "permission denied: only the daemon's own user may pass it a file to record into");
    int fd = request_take_descriptor(request, 0, error);
    if (fd < 0)
        return false;
    /* A pipe could hold up, for ever, the thread that finishes the file. */
    if (request->message->storage == PB__REQUEST__STORAGE__PASSED_FILE && lseek(fd, 0, SEEK_CUR) < 0) {
        close_passed(request->peer.uid, fd);
        return fail(error, "a session's capture must be a file, not a pipe or a socket");
    }
    entry_of(session)->is_transient = true;
    if (request->message->storage == PB__REQUEST__STORAGE__PASSED_FILE)
        return outputs_open_passed_file(session, fd, error);
    return outputs_open_passed_pipe(session, request->peer.uid, fd, error);
}

/* The daemon would write there with its own rights, so only its own user may ask. */
static bool take_snapshot_folder(Request *request, GError **error) {
    const Pb__Request *message = request->message;
    const Session *session = request->session;
    if (!message->snapshot_prefix)
        return true;
    if (!request->runtime->settings.is_private || request->peer.uid != geteuid() ||
        snapshot_sets_find(&request->manager->snapshot_sets, session_owner(session), session_name(session)))
        return fail(error, "this daemon keeps its snapshots in its state folder");
    int fd = request_take_descriptor(request, 1, error);
    if (fd >= 0)
        snapshot_sets_add_beside(&request->manager->snapshot_sets, session_owner(session),
                                 session_name(session), fd, message->snapshot_prefix, message->last_snapshot);
    return fd >= 0;
}

static bool check_may_start(const Request *request, GError **error) {
    const Session *session = request->session;
    const char *name = session_name(session);
    if (request->runtime->is_stopping)
        return fail(error, "the daemon is shutting down");
    return !manager_find(request->manager, session_owner(session), name) ||
           fail(error, "session '%s' exists already; choose another name, or run 'tracedctl delete %s'", name,
                request->message->session);
}

static void on_subscribed(G_GNUC_UNUSED Session *session, G_GNUC_UNUSED int64_t synced_ns, void *request) {
    request_reply_when_saved(request);
}

/* The reply waits for a sync,
 * because the processes that were running already are recorded only from then on. */
static void on_first_write(void *context, G_GNUC_UNUSED uint64_t size, const GError *error) {
    Request *request = context;
    if (!error) {
        session_sync(request->session, on_subscribed, request);
        return;
    }
    manager_delete(request->session);
    request_fail(request, error);
}

static void launch(void *context) {
    g_autofree Start *start = context;
    g_autoptr(GArray) found = start->found;
    Request *request = start->request;
    Session *session = request->session;
    entry_of(session)->is_transient = request->message->transient;

    g_autoptr(GError) error = NULL;
    if (!check_may_start(request, &error) || !take_roots(request, found, &error) ||
        !take_snapshot_folder(request, &error) || !open_storage(request, &error)) {
        manager_delete(session);
        request_fail(request, error);
        return;
    }
    Pb__About about = PB__ABOUT__INIT;
    about.n_command = request->message->n_command;
    about.command = request->message->command;
    tables_put_about(session_channel(session)->tables, &about);

    manager_launch(session);
    if (entry_of(session)->is_transient)
        request_tie_session(request, session);
    session_flush(session, on_first_write, request);
}

bool handle_start(Request *request, GError **error) {
    Peer owner = request->peer;
    const char *name;
    if (!request_parse_session_name(request, &owner.uid, &name, error))
        return false;
    owner.is_admin = owner.uid == 0 || (owner.is_admin && owner.uid == request->peer.uid);
    request->session = manager_new_session(request->manager, owner, name, request->message->options,
                                           request->message->n_options, error);
    if (!request->session)
        return false;

    /*
     * The processes that have said hello by now are identified first, so that their earlier events stay out
     * of the session.
     */
    clients_take_hellos(request->manager->clients);
    Start start = { request, g_array_new(false, false, sizeof(ProcessStat)) };
    worker_submit(request->runtime->proc_worker, look_up_pids, launch, g_memdup2(&start, sizeof(start)));
    return true;
}
