/* START: looks up the pids off the drain thread, then makes the session. */
#include <unistd.h>

#include "daemon/control/control.h"
#include "daemon/manager/state_folder.h"
#include "daemon/runtime/closer.h"
#include "daemon/session/session.h"
#include "daemon/sink/flight/flight.h"

typedef struct Start {
    Call *call;
    GArray *found; /* ProcessStat for each --pid; a pid of 0 where there is no such process */
} Start;

static void look_up_pids(void *context) {
    Start *start = context;
    const GPtrArray *pids = start->call->session->spec.pids;
    for (guint i = 0; pids && i < pids->len; i++) {
        ProcessStat stat = { 0 };
        procfs_stat((pid_t)strtol(pids->pdata[i], NULL, 10), &stat);
        g_array_append_val(start->found, stat);
    }
}

static bool take_roots(Call *call, const GArray *found, GError **error) {
    for (guint i = 0; i < found->len; i++) {
        const ProcessStat *stat = &g_array_index(found, ProcessStat, i);
        const char *pid = call->session->spec.pids->pdata[i];
        if (stat->key.pid == 0)
            return fail(error, "there is no process %s; 'tracedctl ps' lists those that can be traced", pid);
        if (stat->uid != call->peer.uid && !call->peer.is_admin)
            return fail(
                error,
                "permission denied: process %s is another user's, which takes root or the group tracedctl",
                pid);
        g_array_append_val(call->session->roots, stat->key);
    }
    return true;
}

static bool open_storage(Call *call, GError **error) {
    Session *session = call->session;
    if (call->request->storage == PB__REQUEST__STORAGE__STATE_FOLDER)
        return state_folder_add(session, error);

    /* Threads that all users share write to it and close it, and its server might never answer them. */
    if (call->request->storage == PB__REQUEST__STORAGE__PASSED_FILE && call->peer.uid != geteuid())
        return fail(error, "permission denied: only the daemon's own user may pass it a file to record into");
    int fd = call_take_descriptor(call, 0, error);
    if (fd < 0)
        return false;
    /* A pipe could hold up, for ever, the thread that finishes the file. */
    if (call->request->storage == PB__REQUEST__STORAGE__PASSED_FILE && lseek(fd, 0, SEEK_CUR) < 0) {
        close_passed(call->peer.uid, fd);
        return fail(error, "a session's capture must be a file, not a pipe or a socket");
    }
    session->is_transient = true;
    session_reset_tables(session);
    if (call->request->storage == PB__REQUEST__STORAGE__PASSED_FILE)
        return session_open_output(session, (SpoolTarget){ .fd = fd }, error);
    if (!session_add_follower(session, call->peer.uid, fd, error))
        return false;
    if (flight_open(session, error))
        return true;
    session_close_outputs(session, NULL);
    return false;
}

/* The daemon would write there with its own rights, so only its own user may ask. */
static bool take_snapshot_folder(Call *call, GError **error) {
    const Pb__Request *request = call->request;
    const Pb__SessionStatus *status = &call->session->status;
    if (!request->snapshot_prefix)
        return true;
    if (!call->daemon->settings.is_private || call->peer.uid != geteuid() ||
        albums_find(call->daemon, status->owner, status->name))
        return fail(error, "this daemon keeps its snapshots in its state folder");
    int fd = call_take_descriptor(call, 1, error);
    if (fd >= 0)
        albums_add_beside(call->daemon, status->owner, status->name, fd, request->snapshot_prefix,
                          request->last_snapshot);
    return fd >= 0;
}

static bool check_may_start(const Session *session, GError **error) {
    const char *name = session->status.name;
    if (session->daemon->stopping)
        return fail(error, "the daemon is shutting down");
    return !sessions_find(session->daemon, session->status.owner, name) ||
           fail(error, "session '%s' exists already; choose another name, or run 'tracedctl delete %s'", name,
                name);
}

static void on_first_write(void *context, G_GNUC_UNUSED uint64_t size, const GError *error) {
    Call *call = context;
    if (!error) {
        call_reply_when_saved(call);
        return;
    }
    session_delete(call->session);
    call_fail(call, error);
}

static void launch(void *context) {
    g_autofree Start *start = context;
    g_autoptr(GArray) found = start->found;
    Call *call = start->call;
    Session *session = call->session;
    session->is_transient = call->request->transient;

    g_autoptr(GError) error = NULL;
    if (!check_may_start(session, &error) || !take_roots(call, found, &error) ||
        !take_snapshot_folder(call, &error) || !open_storage(call, &error)) {
        call_fail(call, error);
        return;
    }
    Pb__About about = PB__ABOUT__INIT;
    about.n_command = call->request->n_command;
    about.command = call->request->command;
    tables_put_about(session->tables, &about);

    session_launch(session);
    if (session->is_transient)
        call_tie_session(call, session);
    session_flush(session, on_first_write, call);
}

bool handle_start(Call *call, GError **error) {
    Peer owner = call->peer;
    const char *name;
    if (!call_parse_session_name(call, &owner.uid, &name, error))
        return false;
    owner.is_admin = owner.uid == 0 || (owner.is_admin && owner.uid == call->peer.uid);
    call->session =
        session_new(call->daemon, owner, name, call->request->options, call->request->n_options, error);
    if (!call->session)
        return false;

    /* Also lets the processes that have said hello by now be known, so that their earlier events stay out. */
    server_take_hellos(call->daemon->server);
    Start start = { call, g_array_new(false, false, sizeof(ProcessStat)) };
    worker_submit(call->daemon->proc_worker, look_up_pids, launch, g_memdup2(&start, sizeof(start)));
    return true;
}
