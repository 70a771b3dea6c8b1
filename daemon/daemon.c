/*
 * The daemon drains traced programs' rings into sessions. This file makes its parts and connects them, and
 * docs/architecture.md describes them.
 */
#include "daemon/daemon.h"

#include "daemon/control/server.h"
#include "daemon/lib/base/units.h"
#include "daemon/manager/config.h"
#include "daemon/manager/state_folder.h"
#include "daemon/runtime/file_job.h"
#include "daemon/runtime/service.h"

#define SHUTDOWN_PATIENCE_NS (30 * NS_PER_S)

struct Daemon {
    Runtime *runtime;
    Manager *manager;
    Server *server;
};

Daemon *daemon_open(const DaemonSettings *settings, GError **error) {
    Runtime *runtime = runtime_new(settings, error);
    if (!runtime)
        return NULL;
    Daemon *daemon = g_memdup2(&(Daemon){ runtime, manager_new(runtime) }, sizeof(Daemon));
    daemon->server = server_new(daemon->manager, service_open(runtime), error);
    if (!daemon->server || (settings->state_dir && !state_folder_load(daemon->manager, error))) {
        daemon_close(daemon, NULL);
        return NULL;
    }
    /* The sessions come before the clients,
     * so that each client is recorded from where the last daemon was. */
    config_load(daemon->manager);
    clients_adopt(daemon->manager->clients);
    return daemon;
}

bool daemon_close(Daemon *daemon, GError **error) {
    Runtime *runtime = daemon->runtime;
    runtime->is_stopping = true;
    service_close();
    server_free(daemon->server);
    manager_suspend(daemon->manager);
    /* Nothing is freed after a timeout, because a worker may still be using it. */
    if (!runtime_wait_for_holds(runtime, SHUTDOWN_PATIENCE_NS))
        return fail(error, "gave up waiting for a file or a reader");
    file_jobs_finish();
    manager_free(daemon->manager);
    service_free();
    g_free(daemon);
    return runtime_free(runtime) || fail(error, "a quota was not refunded; please report this");
}

Manager *daemon_manager(const Daemon *daemon) {
    return daemon->manager;
}
