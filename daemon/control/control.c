#include "daemon/control/control.h"

#include "daemon/session/session.h"
#include "daemon/source/kernel/kernel.h"
#include "daemon/source/ring/tick_overrides.h"
#include "ipc/control.h"

bool call_parse_session_name(const Call *call, uid_t *ret_owner, const char **ret_name, GError **error) {
    const char *text = call->request->session ?: "", *colon = strchr(text, ':');
    *ret_owner = call->peer.uid;
    *ret_name = colon ? colon + 1 : text;
    if (!colon)
        return true;

    g_autofree char *user = g_strndup(text, colon - text);
    uint64_t uid;
    if (!g_ascii_string_to_unsigned(user, 10, 0, UINT32_MAX, &uid, NULL))
        return fail_usage(error, "'%s' is not a user id", user);
    *ret_owner = uid;
    return uid == call->peer.uid || call->peer.is_admin ||
           fail(error, "permission denied: only root and the group tracedctl may use another user's session");
}

bool call_find_session(Call *call, GError **error) {
    uid_t owner;
    const char *name;
    if (!call_parse_session_name(call, &owner, &name, error))
        return false;
    Session *session = sessions_find(call->daemon, owner, name);
    /* The configured sessions are root's, and every administrator knows them by their bare names. */
    if (!session && call->peer.is_admin && name == call->request->session) {
        session = sessions_find(call->daemon, 0, name);
        session = session && session->status.configured ? session : NULL;
    }
    if (!session && albums_hold(call->daemon, owner, name))
        return fail(error,
                    "there is no session '%s'; 'tracedctl snapshots %s' lists the snapshots that it left",
                    name, call->request->session);
    if (!session)
        return fail(error, "there is no session '%s'; 'tracedctl list' shows them", name);
    call->session = session_ref(session);
    return true;
}

static void reply_with_status(void *call) {
    call_reply_with_status(call);
}

void call_reply_when_saved(Call *call) {
    worker_submit(call->daemon->disk_worker, NULL, reply_with_status, call);
}

static void drain_and_reply(void *call) {
    handle_status(call, NULL);
}

void call_drain_and_reply_when_saved(Call *call) {
    worker_submit(call->daemon->disk_worker, NULL, drain_and_reply, call);
}

static void reply_when_stopped(Session *session, void *context) {
    Call *call = context;
    call->on_hang_up = NULL;
    if (session->spec.triggers)
        worker_submit(call->daemon->snapshot_worker, NULL, reply_with_status, call);
    else
        call_reply_with_status(call);
}

static bool handle_stop(Call *call, G_GNUC_UNUSED GError **error) {
    session_stop(call->session, "it was told to", reply_when_stopped, call);
    return true;
}

static void give_up_waiting(void *context) {
    Call *call = context;
    session_forget_waiter(call->session, call);
    call_succeed(call);
}

static bool handle_wait(Call *call, G_GNUC_UNUSED GError **error) {
    call->on_hang_up = give_up_waiting;
    call->hang_up_context = call;
    session_when_stopped(call->session, reply_when_stopped, call);
    return true;
}

static bool check_not_stopped(const Session *session, GError **error) {
    return !session->status.stop_reason ||
           fail(error, "session '%s' has stopped (%s); delete it and start it again", session->status.name,
                session->status.stop_reason);
}

static bool handle_pause_or_resume(Call *call, GError **error) {
    Session *session = call->session;
    if (!check_not_stopped(session, error))
        return false;
    if (session->status.state == PB__SESSION_STATUS__STATE__WAITING)
        return fail(error, "session '%s' is still waiting out its --delay", session->status.name);
    session_set_paused(session, call->request->verb == PB__REQUEST__VERB__PAUSE);
    call_reply_when_saved(call);
    return true;
}

static bool handle_clear(Call *call, GError **error) {
    if (!session_clear(call->session, error))
        return false;
    call_drain_and_reply_when_saved(call);
    return true;
}

static void reply_when_removed(void *call) {
    call_succeed(call);
}

static bool handle_delete(Call *call, GError **error) {
    if (call->request->with_snapshots)
        return handle_delete_with_snapshots(call, error);
    if (!call_find_session(call, error))
        return false;
    session_delete(call->session);
    worker_submit(call->daemon->disk_worker, NULL, reply_when_removed, call);
    return true;
}

static bool handle_follow(Call *call, GError **error) {
    int fd = check_not_stopped(call->session, error) ? call_take_descriptor(call, 0, error) : -1;
    if (fd < 0 || !session_add_follower(call->session, call->peer.uid, fd, error))
        return false;
    call_reply_with_status(call);
    return true;
}

static void apply_exit(void *context) {
    Call *call = context;
    Client *client = g_hash_table_lookup(call->daemon->clients_by_pid, GINT_TO_POINTER(call->request->pid));
    if (client && (call->peer.is_admin || call->peer.uid == client->peer.uid))
        client_end_with_wait_status(client, call->request->wait_status);
    call_succeed(call);
}

/* The caller leaves its child unreaped until the answer, so the process can still be identified. */
static bool handle_exited(Call *call, G_GNUC_UNUSED GError **error) {
    server_take_hellos(call->daemon->server);
    worker_submit(call->daemon->proc_worker, NULL, apply_exit, call);
    return true;
}

static const struct {
    RequestHandler *handle;
    bool names_session;
} handlers[] = {
    [PB__REQUEST__VERB__INFO] = { handle_info },
    [PB__REQUEST__VERB__PROCESSES] = { handle_processes },
    [PB__REQUEST__VERB__LIST] = { handle_list },
    [PB__REQUEST__VERB__STATUS] = { handle_status, true },
    [PB__REQUEST__VERB__START] = { handle_start },
    [PB__REQUEST__VERB__STOP] = { handle_stop, true },
    [PB__REQUEST__VERB__PAUSE] = { handle_pause_or_resume, true },
    [PB__REQUEST__VERB__RESUME] = { handle_pause_or_resume, true },
    [PB__REQUEST__VERB__CLEAR] = { handle_clear, true },
    [PB__REQUEST__VERB__DELETE] = { handle_delete },
    [PB__REQUEST__VERB__WAIT] = { handle_wait, true },
    [PB__REQUEST__VERB__OPEN] = { handle_open },
    [PB__REQUEST__VERB__EXPORT] = { handle_export },
    [PB__REQUEST__VERB__FOLLOW] = { handle_follow, true },
    [PB__REQUEST__VERB__EXITED] = { handle_exited },
    [PB__REQUEST__VERB__KERNEL] = { handle_kernel },
    [PB__REQUEST__VERB__SNAPSHOT] = { handle_snapshot, true },
    [PB__REQUEST__VERB__SNAPSHOTS] = { handle_snapshots },
    [PB__REQUEST__VERB__TRIGGERS] = { handle_triggers, true },
    [PB__REQUEST__VERB__TICKS] = { handle_ticks },
};

static bool dispatch(Call *call, GError **error) {
    const Pb__Request *request = call->request;
    if (!request)
        return fail(error, "the request is malformed");
    if (request->version > CONTROL_VERSION)
        return fail(error,
                    "tracedctl speaks version %u and the daemon version %d; restart or upgrade the daemon",
                    request->version, CONTROL_VERSION);
    if (!request->has_verb || (size_t)request->verb >= G_N_ELEMENTS(handlers) ||
        !handlers[request->verb].handle)
        return fail(error, "the daemon, version " TRACED_VERSION ", does not know this request; upgrade it");
    return (!handlers[request->verb].names_session || call_find_session(call, error)) &&
           handlers[request->verb].handle(call, error);
}

void control_handle(Call *call) {
    g_autoptr(GError) error = NULL;
    if (!dispatch(call, &error))
        call_fail(call, error);
}
