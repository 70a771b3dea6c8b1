#include "daemon/client/client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/client/drain.h"
#include "daemon/client/ring_reader.h"
#include "daemon/lib/base/units.h"
#include "daemon/runtime/closer.h"
#include "daemon/runtime/log.h"
#include "daemon/runtime/service.h"
#include "daemon/runtime/unit_status.h"
#include "daemon/session/session.h"
#include "daemon/source/ring/subscription.h"
#include "ipc/clock.h"

#define REAPING_PATIENCE_NS (100 * NS_PER_MS)
#define FIRST_INSPECTION_NS NS_PER_S
#define BYTES_PER_PAGE_TABLE_BYTE 512

/* One look at a process from the worker. It reads only those fields of the client that never change. */
typedef struct Inspection {
    Client *client;
    bool wants_lineage;
    ProcessKey key;

    Lineage lineage;
    GArray *tasks;
    bool is_dead, has_status;
    int wait_status;
} Inspection;

Client *client_ref(Client *client) {
    return g_rc_box_acquire(client);
}

typedef struct Remains {
    ArenaView arena;
    Post *post;
    int pidfd;
} Remains;

/* Freeing the pages of large rings takes milliseconds. */
static void bury(void *context) {
    g_autofree Remains *remains = context;
    arena_view_close(&remains->arena);
    if (remains->post)
        post_unmap(remains->post);
    if (remains->pidfd >= 0)
        close(remains->pidfd);
}

static void client_clear(void *context) {
    Client *client = context;
    worker_submit(client->daemon->chore_worker, bury, NULL,
                  g_memdup2(&(Remains){ client->arena, client->post, client->pidfd }, sizeof(Remains)));
    g_ptr_array_unref(client->rings);
    g_ptr_array_unref(client->members);
    lineage_clear(&client->lineage);
    g_free(client->row.command);
    charge_refund(&client->process_charge);
    charge_refund(&client->ring_charge);
    charge_refund(&client->touched_charge);
    client->daemon->n_busy--;
}

void client_unref(Client *client) {
    g_rc_box_release_full(client, client_clear);
}

static void announce(ControlPage *control, uint32_t gate) {
    /* release, both: a thread that sees either change sees the settings that go with it */
    atomic_store_explicit(&control->gate, gate, memory_order_release);
    atomic_fetch_add_explicit(&control->epoch, 1, memory_order_release);
}

void client_publish(Client *client) {
    ControlPage *control = client->control;
    uint32_t hold = HOLD_ALWAYS;
    uint64_t ring_limit = 0;
    int64_t max_wait_ns = 0;
    for (guint i = 0; i < client->members->len; i++) {
        Member *member = client->members->pdata[i];
        hold = MIN(hold, member_hold(member));
        ring_limit = MAX(ring_limit, member->session->spec.ring_bytes ?: RING_DEFAULT_LIMIT);
        if (member->session->spec.lossless)
            max_wait_ns = MAX(max_wait_ns, member->session->spec.max_wait_ns);
    }

    bool on = client->members->len > 0;
    if (on && !(control->gate & GATE_ON))
        control->stack_epoch++;
    control->ring_limit = ring_limit ?: RING_DEFAULT_LIMIT;
    control->max_wait_ms = max_wait_ns / NS_PER_MS;
    /* seq_cst, in this order: traced_resume() notes the time and then lifts the hold, so one side does. */
    control->hold = hold;
    if (hold == HOLD_UNTIL_RESUME && control->resumed_at != 0)
        control->hold = HOLD_NONE;
    announce(control, post_owner(client->post) | (on ? GATE_ON : 0));
    drain_poll(client);
}

void client_count_memory(Client *client) {
    client->n_touched_bytes = arena_view_touched_bytes(&client->arena);
    /* The mapping counts as its page tables would, or sparse arenas could use up the address space. */
    uint64_t size = client->n_touched_bytes + client->arena.mapped_size / BYTES_PER_PAGE_TABLE_BYTE;
    for (guint i = 0; i < client->members->len; i++)
        size += member_size(client->members->pdata[i]);
    charge_force(&client->touched_charge, size);
}

static void detach(Client *client) {
    Daemon *daemon = client->daemon;
    client->ended = true;
    while (client->members->len > 0)
        member_free(client->members->pdata[client->members->len - 1]);
    drain_forget(client);
    g_clear_pointer(&client->death_watch, watch_free);
    timer_disarm(&client->reaping_timer);
    post_abandon(client->post);
    g_hash_table_remove(daemon->clients, GSIZE_TO_POINTER(client->arena.inode));
    if (g_hash_table_lookup(daemon->clients_by_pid, GINT_TO_POINTER(client->peer.pid)) == client)
        g_hash_table_remove(daemon->clients_by_pid, GINT_TO_POINTER(client->peer.pid));
    service_note_change(daemon);
}

void client_leave_behind(Client *client) {
    drain_fully(client);
    for (guint i = 0; i < client->members->len; i++)
        member_flush(client->members->pdata[i]);
    detach(client);
    announce(client->control, (client->control->gate & GATE_ON) | GATE_ORPHAN);
    client_unref(client);
}

void client_end(Client *client, Pb__Process__Ending ending, const int *status) {
    if (client->ended)
        return;
    drain_fully(client);
    for (guint i = 0; !client->fault && i < client->rings->len; i++)
        ring_read_last_words(client->rings->pdata[i]);

    PB_SET(&client->row, ending, ending);
    client->row.has_end_ns = ending != PB__PROCESS__ENDING__RUNNING;
    client->row.end_ns = monotonic_ns();
    if (status)
        PB_SET(&client->row, status, *status);
    for (guint i = 0; i < client->members->len; i++)
        member_note_process(client->members->pdata[i]);

    detach(client);
    service_forget_client(client);
    client_unref(client);
}

void client_end_with_wait_status(Client *client, int wait_status) {
    if (WIFSIGNALED(wait_status))
        client_end(client, PB__PROCESS__ENDING__KILLED, &(int){ WTERMSIG(wait_status) });
    else
        client_end(client, PB__PROCESS__ENDING__EXITED, &(int){ WEXITSTATUS(wait_status) });
}

void client_drop(Client *client, const char *reason) {
    log_peer(client->peer.uid, client->peer.pid, "dropped: %s", reason);
    for (guint i = 0; i < client->members->len; i++)
        session_warn(((Member *)client->members->pdata[i])->session, "process %d was dropped: %s",
                     client->peer.pid, reason);
    client->fault = "it was dropped";
    announce(client->control, 0);
    client_end(client, PB__PROCESS__ENDING__RUNNING, NULL);
}

static bool ask_service_manager(const Client *client, int *ret_wait_status) {
    return service_is_supervised() && !client->control->exit_mark && client->row.parent_pid == 1 &&
           g_str_has_suffix(client->row.unit, ".service") &&
           unit_wait_status(NULL, client->row.unit, client->peer.pid, ret_wait_status);
}

static void run_inspection(void *context) {
    Inspection *inspection = context;
    const Client *client = inspection->client;
    pid_t pid = client->peer.pid;
    if (inspection->wants_lineage) {
        procfs_lineage(pid, client->peer.uid, &client->hello, &inspection->lineage);
        inspection->key.start_time = client->adopted_start_time ?: inspection->lineage.start_time;
    } else {
        inspection->tasks = procfs_tasks(pid, client->hello.pid != (uint32_t)pid);
    }

    /* Last: a process that is alive now was the owner of its pid during the reads above. */
    inspection->is_dead = client->pidfd < 0 || poll(&(struct pollfd){ client->pidfd, POLLIN, 0 }, 1, 0) > 0;
    if (inspection->wants_lineage && inspection->key.start_time != inspection->lineage.start_time)
        inspection->is_dead = true;
    else if (inspection->is_dead)
        inspection->has_status =
            procfs_wait_status(inspection->key, client->peer.uid, client->pidfd, &inspection->wait_status) ||
            (!inspection->wants_lineage && ask_service_manager(client, &inspection->wait_status));
}

/* The kernel cuts a process's name to 15 bytes; its command may have the rest. */
static char *whole_name(const Process *process) {
    if (strlen(process->name) != THREAD_NAME_SIZE - 1 || process->n_command == 0)
        return process->name;
    char *slash = strrchr(process->command[0], '/');
    char *file = slash ? slash + 1 : process->command[0];
    return g_str_has_prefix(file, process->name) ? file : process->name;
}

Process client_row(const Client *client) {
    Process row = client->row;
    row.name = whole_name(&row);
    return row;
}

static void describe(Client *client) {
    Hello *hello = &client->hello;
    Process *row = &client->row;
    *row = (Process)PB__PROCESS__INIT;
    row->pid = client->peer.pid;
    row->name = memcpy(client->name, hello->name, sizeof(client->name));
    row->unit = client->lineage.unit ?: "";
    row->user_unit = client->lineage.user_unit ?: "";
    row->host = (char *)g_get_host_name();
    row->clock = hello->uses_counter ? "counter" : "monotonic";
    PB_SET(row, uid, client->peer.uid);
    PB_SET(row, inner_pid, hello->pid);
    PB_SET(row, identity, ((uint64_t)g_str_hash(client->daemon->boot_id) << 32 ^ client->arena.inode));
    if (client->lineage.ancestors->len > 0)
        PB_SET(row, parent_pid, g_array_index(client->lineage.ancestors, ProcessKey, 0).pid);

    GPtrArray *words = g_ptr_array_new();
    for (char *at = hello->command; at < hello->command + hello->command_size; at += strlen(at) + 1)
        g_ptr_array_add(words, at);
    row->n_command = words->len;
    row->command = (char **)g_ptr_array_free(words, false);
}

static void on_death(void *context) {
    Client *client = context;
    g_clear_pointer(&client->death_watch, watch_free);
    client_inspect(client);
}

static void admit(Client *client, Lineage lineage) {
    Daemon *daemon = client->daemon;
    client->lineage = lineage;
    client->identified = true;
    describe(client);

    /* A second hello from a pid is a new image, or a new process whose forerunner's death is still unread. */
    Client *former = g_hash_table_lookup(daemon->clients_by_pid, GINT_TO_POINTER(client->peer.pid));
    if (former && former->lineage.start_time && lineage.start_time &&
        former->lineage.start_time != lineage.start_time)
        client_inspect(former);
    else if (former)
        client_end(former, PB__PROCESS__ENDING__REPLACED, NULL);
    g_hash_table_insert(daemon->clients_by_pid, GINT_TO_POINTER(client->peer.pid), client);

    client->control->sync_epoch++;
    for (guint i = 0; i < daemon->sessions->len; i++)
        session_consider(daemon->sessions->pdata[i], client, true);
    client_publish(client);
    if (client->pidfd >= 0)
        client->death_watch = loop_watch(daemon->loop, client->pidfd, on_death, client);
    service_note_change(daemon);
}

/*
 * Only its own user may read a zombie's status; others get it from the pidfd, once the parent has reaped it.
 * Without a second look, a service that SIGTERM ends would pass for crashed.
 */
static bool await_reaping(Client *client) {
    if (client->ended || client->control->exit_mark || client->pidfd < 0 || client->reaping_timer.callback)
        return client->reaping_timer.position;
    client->reaping_timer = (Timer){ .callback = on_death, .context = client };
    timer_arm(&client->reaping_timer, client->daemon->loop, monotonic_ns() + REAPING_PATIENCE_NS);
    return true;
}

static void end_without_status(Client *client, const Inspection *inspection) {
    /* At the first look, the pidfd may be that of a later owner of the pid. */
    if (inspection->wants_lineage || !await_reaping(client))
        client_end(client,
                   client->control->exit_mark ? PB__PROCESS__ENDING__EXITED : PB__PROCESS__ENDING__ABRUPT,
                   NULL);
}

static void finish_inspection(void *context) {
    g_autofree Inspection *inspection = context;
    g_autoptr(GArray) tasks = inspection->tasks;
    Client *client = inspection->client;
    client->is_being_inspected = false;

    if (client->ended)
        lineage_clear(&inspection->lineage);
    else if (inspection->wants_lineage)
        admit(client, inspection->lineage);
    else if (!inspection->is_dead)
        rings_apply_task_names(client, tasks);

    if (inspection->has_status)
        client_end_with_wait_status(client, inspection->wait_status);
    else if (inspection->is_dead)
        end_without_status(client, inspection);
    else if (inspection->wants_lineage && !client->ended)
        service_keep_client(client);
    client_unref(client);
}

void client_inspect(Client *client) {
    Inspection *inspection = g_new(Inspection, 1);
    *inspection = (Inspection){
        .client = client_ref(client),
        .wants_lineage = !client->identified,
        .key = { client->peer.pid, client->lineage.start_time },
    };
    client->is_being_inspected = true;
    worker_submit(client->daemon->proc_worker, run_inspection, finish_inspection, inspection);
}

static void terminate_texts(Hello *hello) {
    hello->name[sizeof(hello->name) - 1] = '\0';
    hello->cgroup[sizeof(hello->cgroup) - 1] = '\0';
    hello->command_size = MIN(hello->command_size, sizeof(hello->command) - 1);
    hello->command[hello->command_size] = '\0';
}

static Client *client_new(Daemon *daemon, Peer peer, const Hello *hello, int pidfd) {
    Client *client = g_rc_box_new0(Client);
    client->daemon = daemon;
    client->peer = peer;
    client->hello = *hello;
    terminate_texts(&client->hello);
    client->pidfd = pidfd;
    client->rings = g_ptr_array_new_with_free_func((GDestroyNotify)ring_free);
    client->members = g_ptr_array_new();
    client->inspect_interval_ns = FIRST_INSPECTION_NS;
    client->inspect_at_ns = monotonic_ns() + FIRST_INSPECTION_NS;
    client->process_charge = charge_open(daemon->quotas, peer.uid, RESOURCE_PROCESSES);
    client->ring_charge = charge_open(daemon->quotas, peer.uid, RESOURCE_RINGS);
    client->touched_charge = charge_open(daemon->quotas, peer.uid, RESOURCE_TOUCHED_BYTES);
    daemon->n_busy++;
    return client;
}

static bool enlist(Client *client, int arena_fd, GError **error) {
    Daemon *daemon = client->daemon;
    if (!arena_view_open(&client->arena, arena_fd, error)) {
        close_passed(client->peer.uid, g_steal_fd(&client->arena.fd));
        return false;
    }

    /* A client repeats its hello until it is answered, and after each restart of the daemon. */
    Client *known = g_hash_table_lookup(daemon->clients, GSIZE_TO_POINTER(client->arena.inode));
    if (known && known->peer.pid != client->peer.pid)
        return fail(error, "its memfd is another process's");
    if (known && known->identified)
        client_publish(known);
    if (known)
        return false;

    if (!charge_set(&client->process_charge, 1, error)) {
        ControlPage *control = arena_view_at(&client->arena, 0, sizeof(ControlPage));
        control->refusal = EDQUOT;
        announce(control, GATE_ORPHAN);
        return false;
    }
    client->post = post_new(daemon->sentinels, arena_fd, error);
    return client->post;
}

void client_accept(Daemon *daemon, Peer peer, const Hello *hello, int arena_fd, int pidfd,
                   uint64_t adopted_start_time) {
    Client *client = client_new(daemon, peer, hello, pidfd);
    client->adopted_start_time = adopted_start_time;
    g_autoptr(GError) error = NULL;
    if (!enlist(client, arena_fd, &error)) {
        if (error)
            sessions_note_refusal(daemon, peer, error->message);
        client_unref(client);
        return;
    }
    client->control = post_page(client->post);
    g_hash_table_insert(daemon->clients, GSIZE_TO_POINTER(client->arena.inode), client);
    client_inspect(client);
}
