#include "daemon/daemon.h"

#include "daemon/client/drain.h"
#include "daemon/control/server.h"
#include "daemon/lib/base/units.h"
#include "daemon/manager/config.h"
#include "daemon/manager/state_folder.h"
#include "daemon/runtime/closer.h"
#include "daemon/runtime/service.h"
#include "daemon/sink/flight/snapshot_set.h"
#include "daemon/source/ring/tick_overrides.h"
#include "ipc/clock.h"

#define SHUTDOWN_PATIENCE_NS (30 * NS_PER_S)

void set_flag(void *flag) {
    *(bool *)flag = true;
}

bool daemon_open(Daemon *daemon, GError **error) {
    daemon->loop = loop_new(daemon->settings.loop, error);
    if (!daemon->loop)
        return false;

    daemon->boot_id = procfs_boot_id();
    daemon->quotas = quotas_new(daemon->settings.limits);
    daemon->sentinels = sentinels_new(daemon->loop, drain_on_wakeup, daemon);
    daemon->proc_worker = worker_new(daemon->loop, "proc");
    daemon->disk_worker = worker_new(daemon->loop, "disk");
    daemon->chore_worker = worker_new(daemon->loop, "chores");
    daemon->snapshot_worker = worker_new(daemon->loop, "snapshots");
    daemon->clients = g_hash_table_new(NULL, NULL);
    daemon->clients_by_pid = g_hash_table_new(NULL, NULL);
    daemon->polled = g_ptr_array_new();
    daemon->sessions = g_ptr_array_new();
    timebase_init(&daemon->timebase);
    drain_init(daemon);
    daemon->tick_overrides = tick_overrides_new(daemon);

    daemon->server = server_new(daemon, service_open(daemon), error);
    if (!daemon->server || (daemon->settings.state_dir && !state_folder_load(daemon, error)))
        return false;
    config_load(daemon);
    service_adopt_clients(daemon);
    return true;
}

/* Drains everything, and finishes every file. Returns false if something would not end. */
static bool wind_down(Daemon *daemon) {
    daemon->stopping = true;
    service_close(daemon);
    server_take_hellos(daemon->server);
    g_clear_pointer(&daemon->server, server_free);
    bool identified = false;
    worker_submit(daemon->proc_worker, NULL, set_flag, &identified);
    while (!identified)
        loop_turn(daemon->loop);

    g_autoptr(GList) clients = g_hash_table_get_values(daemon->clients);
    for (GList *link = clients; link; link = link->next)
        client_leave_behind(link->data);
    while (daemon->sessions->len > 0)
        session_leave_behind(daemon->sessions->pdata[0]);

    sessions_abandon_followers(daemon);

    bool out_of_time = false;
    Timer deadline = { .callback = set_flag, .context = &out_of_time };
    timer_arm(&deadline, daemon->loop, monotonic_ns() + SHUTDOWN_PATIENCE_NS);
    while (daemon->n_busy > 0 && !out_of_time)
        loop_turn(daemon->loop);
    timer_disarm(&deadline);
    return !out_of_time;
}

bool daemon_close(Daemon *daemon, GError **error) {
    if (!wind_down(daemon))
        return fail(error, "gave up waiting for a file or a reader");
    worker_free(daemon->snapshot_worker);
    worker_free(daemon->proc_worker);
    worker_free(daemon->disk_worker);
    worker_free(daemon->chore_worker);
    sentinels_free(daemon->sentinels);
    loop_free(daemon->loop);
    closer_finish();
    albums_free(daemon);
    tick_overrides_free(daemon->tick_overrides);
    return quotas_free(daemon->quotas) || fail(error, "a quota was not refunded; please report this");
}
