/* The requests that only describe: the daemon, its processes and its sessions. */
#include <sys/resource.h>
#include <sys/time.h>

#include <unistd.h>

#include "daemon/control/handlers.h"

#include "daemon/manager/session_match.h"
#include "daemon/source/ring/ring_source.h"

/* The parts of a reply borrow all their text, and are freed together. */
typedef GPtrArray Parts;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Parts, g_ptr_array_unref)

static Parts *parts_new(void) {
    return g_ptr_array_new_with_free_func(g_free);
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

    status->sessions = parts_add(parts, client->subscribers->len * sizeof(char *));
    for (guint i = 0; i < client->subscribers->len; i++) {
        const Session *session = ring_source_session_of(client->subscribers->pdata[i]);
        if (may_see(peer, session_owner(session)))
            status->sessions[status->n_sessions++] = (char *)session_name(session);
    }
    return status;
}

static void describe_snapshots(Parts *parts, const Session *session, Pb__SessionStatus *status) {
    const SnapshotSet *set =
        snapshot_sets_find(entry_of(session)->snapshot_sets, status->owner, status->name);
    status->snapshots = set ? parts_add(parts, set->snapshots->len * sizeof(void *)) : NULL;
    for (guint i = 0; set && i < set->snapshots->len; i++)
        if (((Snapshot *)set->snapshots->pdata[i])->wall_ns >= status->started_wall_ns)
            status->snapshots[status->n_snapshots++] = set->snapshots->pdata[i];
}

static void describe_live_processes(Parts *parts, Peer peer, Session *session, Pb__SessionStatus *status) {
    const GList *subscriptions = ring_source_subscriptions(session);
    status->live_processes = parts_add(parts, g_list_length((GList *)subscriptions) * sizeof(void *));
    for (const GList *link = subscriptions; link; link = link->next) {
        const Subscription *subscription = link->data;
        Pb__ProcessStatus *process = describe_process(parts, peer, subscription->client);
        PB_SET(process, n_events, subscription->n_events);
        PB_SET(process, n_lost, subscription->n_lost);
        status->live_processes[status->n_live_processes++] = process;
    }
}

static Pb__SessionStatus *describe_session(Parts *parts, const Session *session) {
    Pb__SessionStatus *status = parts_add(parts, sizeof(*status));
    entry_describe(session, status, parts);
    if (status->configured)
        status->config_error = g_hash_table_lookup(entry_of(session)->manager->config_errors, status->name);
    return status;
}

void request_reply_with_status(void *context) {
    Request *request = context;
    g_autoptr(Parts) parts = parts_new();
    Pb__SessionStatus *status = describe_session(parts, request->session);
    describe_snapshots(parts, request->session, status);
    describe_live_processes(parts, request->peer, request->session, status);
    Pb__Reply reply = PB__REPLY__INIT;
    reply.n_sessions = 1;
    reply.sessions = &status;
    request_reply(request, &reply, -1);
}

static void on_checkpoint(void *request, G_GNUC_UNUSED uint64_t size, G_GNUC_UNUSED const GError *error) {
    request_reply_with_status(request);
}

static void checkpoint_and_reply(void *context) {
    Request *request = context;
    session_checkpoint(request->session, on_checkpoint, request);
}

bool handle_status(Request *request, G_GNUC_UNUSED GError **error) {
    checkpoint_and_reply(request);
    return true;
}

static void reply_after_save(void *request) {
    entry_warn_if_unsaved(((Request *)request)->session);
    request_reply_with_status(request);
}

void request_reply_when_saved(void *request) {
    worker_after(((Request *)request)->runtime->disk_worker, reply_after_save, request);
}

void request_checkpoint_when_saved(void *request) {
    worker_after(((Request *)request)->runtime->disk_worker, checkpoint_and_reply, request);
}

static void list_config_errors(Parts *parts, const Manager *manager, Pb__Reply *reply) {
    g_autoptr(GList) errors =
        g_list_sort(g_hash_table_get_values(manager->config_errors), (GCompareFunc)strcmp);
    reply->config_errors = parts_add(parts, g_list_length(errors) * sizeof(char *));
    for (const GList *link = errors; link; link = link->next)
        reply->config_errors[reply->n_config_errors++] = link->data;
}

static void list_sessions(void *context) {
    Request *request = context;
    const GPtrArray *sessions = request->manager->sessions;
    g_autoptr(Parts) parts = parts_new();
    Pb__Reply reply = PB__REPLY__INIT;
    reply.sessions = parts_add(parts, sessions->len * sizeof(void *));
    for (guint i = 0; i < sessions->len; i++) {
        Session *session = sessions->pdata[i];
        const char *unit = request->message->unit;
        if (may_see(request->peer, session_owner(session)) &&
            (!unit || (entry_of(session)->path && session_holds_unit(session, unit))))
            reply.sessions[reply.n_sessions++] = describe_session(parts, session);
    }
    if (request->peer.is_admin)
        list_config_errors(parts, request->manager, &reply);
    request_reply(request, &reply, -1);
}

static void list_processes(void *context) {
    Request *request = context;
    g_autoptr(Parts) parts = parts_new();
    Pb__Reply reply = PB__REPLY__INIT;
    reply.processes =
        parts_add(parts, g_hash_table_size(request->manager->clients->by_inode) * sizeof(void *));

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, request->manager->clients->by_inode);
    for (Client *client; g_hash_table_iter_next(&iterator, NULL, (void **)&client);)
        if (client->is_identified && may_see(request->peer, client->peer.uid))
            reply.processes[reply.n_processes++] = describe_process(parts, request->peer, client);
    request_reply(request, &reply, -1);
}

bool handle_list(Request *request, G_GNUC_UNUSED GError **error) {
    clients_after_hellos(request->manager->clients, list_sessions, request);
    return true;
}

bool handle_processes(Request *request, G_GNUC_UNUSED GError **error) {
    clients_after_hellos(request->manager->clients, list_processes, request);
    return true;
}

/* Returns the pid by which the daemon knows a pidfd's process, or 0.
 * Other descriptors' fdinfo could block. */
static pid_t pid_of(int pidfd) {
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", pidfd),
                    *name = g_strdup_printf("fdinfo/%d", pidfd);
    g_autofree char *target = g_file_read_link(path, NULL);
    bool is_pidfd = target && !g_path_is_absolute(target) && strstr(target, "pidfd");
    g_autofree char *text = is_pidfd ? procfs_read(getpid(), name, NULL) : NULL;
    const char *line = text ? strstr(text, "\nPid:") : NULL;
    return line ? (pid_t)MAX(strtol(line + strlen("\nPid:"), NULL, 10), 0) : 0;
}

bool handle_info(Request *request, G_GNUC_UNUSED GError **error) {
    const Runtime *runtime = request->runtime;
    Pb__Usage usage[N_RESOURCES], *list[N_RESOURCES];
    for (int resource = 0; resource < N_RESOURCES; resource++) {
        pb__usage__init(list[resource] = &usage[resource]);
        usage[resource].resource = (char *)quota_options[resource].name;
        usage[resource].used = quotas_used(runtime->quotas, request->peer.uid, resource);
        usage[resource].limit = runtime->settings.limits[resource];
    }

    Pb__DaemonInfo info = PB__DAEMON_INFO__INIT;
    info.version = TRACED_VERSION;
    info.loop = (char *)loop_backend_name(runtime->loop);
    info.pid = getpid();
    info.caller_is_administrator = request->peer.is_admin;
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    timeradd(&used.ru_utime, &used.ru_stime, &used.ru_utime);
    PB_SET(&info, cpu_ns, used.ru_utime.tv_sec * NS_PER_S + used.ru_utime.tv_usec * NS_PER_US);
    PB_SET(&info, peak_resident_bytes, used.ru_maxrss * KIB);
    info.n_usage = N_RESOURCES;
    info.usage = list;
    Pb__Reply reply = PB__REPLY__INIT;
    reply.info = &info;
    if (request->descriptors.n > 0)
        PB_SET(&reply, pid, pid_of(request->descriptors.fds[0]));
    request_reply(request, &reply, -1);
    return true;
}
