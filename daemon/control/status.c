/* The requests that only describe: the daemon, its processes and its sessions. */
#include <unistd.h>

#include "daemon/client/ring_reader.h"
#include "daemon/control/control.h"
#include "daemon/session/session.h"
#include "daemon/sink/flight/flight.h"
#include "daemon/source/ring/subscription.h"

/* The parts of a reply, which borrow all their text, and are freed together. */
typedef GPtrArray Parts;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Parts, g_ptr_array_unref)

static Parts *parts_new(void) {
    return g_ptr_array_new_with_free_func(g_free);
}

static void *parts_add(Parts *parts, size_t size) {
    g_ptr_array_add(parts, g_malloc0(size + 1));
    return parts->pdata[parts->len - 1];
}

static bool may_see(Peer peer, uid_t uid) {
    return peer.is_admin || peer.uid == uid;
}

static Pb__ProcessStatus *describe_process(Parts *parts, Peer peer, Client *client) {
    Pb__ProcessStatus *status = parts_add(parts, sizeof(*status));
    pb__process_status__init(status);
    status->process = parts_add(parts, sizeof(Process));
    *status->process = client_row(client);
    status->has_n_threads = true;
    for (guint i = 0; i < client->rings->len; i++)
        status->n_threads += !((Ring *)client->rings->pdata[i])->exited;

    status->sessions = parts_add(parts, client->members->len * sizeof(char *));
    for (guint i = 0; i < client->members->len; i++) {
        const Session *session = ((Member *)client->members->pdata[i])->session;
        if (may_see(peer, session->status.owner))
            status->sessions[status->n_sessions++] = session->status.name;
    }
    return status;
}

static void describe_rules(Parts *parts, const Session *session, Pb__SessionStatus *status) {
    const GPtrArray *triggers = triggers_list(session->flight->triggers);
    status->rules = parts_add(parts, triggers->len * sizeof(void *));
    for (; status->n_rules < triggers->len; status->n_rules++) {
        const Trigger *trigger = triggers->pdata[status->n_rules];
        Pb__RuleStatus *rule = status->rules[status->n_rules] = parts_add(parts, sizeof(*rule));
        pb__rule_status__init(rule);
        rule->text = trigger->rule.text;
        rule->n_fired = trigger->n_fired;
        rule->n_suppressed = trigger->n_suppressed;
        g_ptr_array_add(parts, rule->warning = rule_warning(&trigger->rule, session->tables));
    }
}

static void describe_snapshots(Parts *parts, const Session *session, Pb__SessionStatus *status) {
    const Album *album = albums_find(session->daemon, status->owner, status->name);
    status->snapshots = album ? parts_add(parts, album->snapshots->len * sizeof(void *)) : NULL;
    for (guint i = 0; album && i < album->snapshots->len; i++)
        if (((Snapshot *)album->snapshots->pdata[i])->wall_ns >= status->started_wall_ns)
            status->snapshots[status->n_snapshots++] = album->snapshots->pdata[i];
}

static Pb__SessionStatus *describe_session(Parts *parts, Peer peer, Session *session, bool with_processes) {
    Pb__SessionStatus *status = parts_add(parts, sizeof(*status));
    *status = session->status;
    status->n_remarks = session->remarks->len;
    status->remarks = (char **)session->remarks->pdata;
    if (session->flight)
        describe_rules(parts, session, status);
    if (with_processes)
        describe_snapshots(parts, session, status);
    status->live_processes = parts_add(parts, g_hash_table_size(session->members) * sizeof(void *));

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, session->members);
    for (Member *member; with_processes && g_hash_table_iter_next(&iterator, (void **)&member, NULL);) {
        Pb__ProcessStatus *process = describe_process(parts, peer, member->client);
        PB_SET(process, n_events, member->n_events);
        PB_SET(process, n_lost, member->n_lost);
        status->live_processes[status->n_live_processes++] = process;
    }
    return status;
}

void call_reply_with_status(Call *call) {
    g_autoptr(Parts) parts = parts_new();
    Pb__SessionStatus *status = describe_session(parts, call->peer, call->session, true);
    Pb__Reply reply = PB__REPLY__INIT;
    reply.n_sessions = 1;
    reply.sessions = &status;
    call_reply(call, &reply, -1);
}

static void on_checkpoint(void *call, G_GNUC_UNUSED uint64_t size, G_GNUC_UNUSED const GError *error) {
    call_reply_with_status(call);
}

bool handle_status(Call *call, G_GNUC_UNUSED GError **error) {
    session_checkpoint(call->session, on_checkpoint, call);
    return true;
}

static void list_sessions(void *context) {
    Call *call = context;
    const GPtrArray *sessions = call->daemon->sessions;
    g_autoptr(Parts) parts = parts_new();
    Pb__Reply reply = PB__REPLY__INIT;
    reply.sessions = parts_add(parts, sessions->len * sizeof(void *));
    for (guint i = 0; i < sessions->len; i++) {
        Session *session = sessions->pdata[i];
        const char *unit = call->request->unit;
        if (may_see(call->peer, session->status.owner) &&
            (!unit || (session->path && session_holds_unit(session, unit))))
            reply.sessions[reply.n_sessions++] = describe_session(parts, call->peer, session, false);
    }
    call_reply(call, &reply, -1);
}

static void list_processes(void *context) {
    Call *call = context;
    g_autoptr(Parts) parts = parts_new();
    Pb__Reply reply = PB__REPLY__INIT;
    reply.processes = parts_add(parts, g_hash_table_size(call->daemon->clients) * sizeof(void *));

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, call->daemon->clients);
    for (Client *client; g_hash_table_iter_next(&iterator, NULL, (void **)&client);)
        if (client->identified && may_see(call->peer, client->peer.uid))
            reply.processes[reply.n_processes++] = describe_process(parts, call->peer, client);
    call_reply(call, &reply, -1);
}

static bool after_new_clients(Call *call, Callback *answer) {
    server_take_hellos(call->daemon->server);
    worker_submit(call->daemon->proc_worker, NULL, answer, call);
    return true;
}

bool handle_list(Call *call, G_GNUC_UNUSED GError **error) {
    return after_new_clients(call, list_sessions);
}

bool handle_processes(Call *call, G_GNUC_UNUSED GError **error) {
    return after_new_clients(call, list_processes);
}

bool handle_info(Call *call, G_GNUC_UNUSED GError **error) {
    Daemon *daemon = call->daemon;
    Pb__Usage usage[N_RESOURCES], *list[N_RESOURCES];
    for (int resource = 0; resource < N_RESOURCES; resource++) {
        pb__usage__init(list[resource] = &usage[resource]);
        usage[resource].resource = (char *)quota_options[resource].name;
        usage[resource].used = quotas_used(daemon->quotas, call->peer.uid, resource);
        usage[resource].limit = daemon->settings.limits[resource];
    }

    Pb__DaemonInfo info = PB__DAEMON_INFO__INIT;
    info.version = TRACED_VERSION;
    info.loop = (char *)loop_backend_name(daemon->loop);
    info.pid = getpid();
    info.caller_is_administrator = call->peer.is_admin;
    info.n_usage = N_RESOURCES;
    info.usage = list;
    Pb__Reply reply = PB__REPLY__INIT;
    reply.info = &info;
    call_reply(call, &reply, -1);
    return true;
}
