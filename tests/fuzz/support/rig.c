#include "tests/fuzz/support/rig.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "daemon/control/export_process.h"
#include "daemon/daemon.h"
#include "daemon/lib/export/export.h"
#include "daemon/manager/outputs.h"
#include "daemon/runtime/log.h"
#include "ipc/message.h"

static Daemon *the_daemon;
static char *folder, *socket_path;

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status, G_GNUC_UNUSED int kind,
                        G_GNUC_UNUSED struct FTW *walk) {
    return remove(path);
}

static void close_daemon(void) {
    /* With holds left, libFuzzer is leaving in the middle of an input. */
    bool closed = rig_manager()->runtime->n_holds > 0 || daemon_close(the_daemon, NULL);
    exporter_close();
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(socket_path);
    g_assert(closed);
}

Manager *rig_manager(void) {
    if (folder)
        return daemon_manager(the_daemon);
    folder = g_dir_make_tmp("traced-fuzz-XXXXXX", NULL);
    g_assert(folder);
    signal(SIGPIPE, SIG_IGN);
    g_unsetenv("NOTIFY_SOCKET");
    DaemonSettings settings = daemon_settings_default();
    if (!exporter_open(NULL))
        abort();
    log_open(LOG_CRIT);
    settings.loop = LOOP_EPOLL;
    settings.socket_path = socket_path = g_build_filename(folder, "socket", NULL);
    settings.state_dir = folder;
    the_daemon = daemon_open(&settings, NULL);
    if (!the_daemon)
        abort();
    atexit(close_daemon);
    return daemon_manager(the_daemon);
}

int rig_connect(void) {
    int fd = message_connect(rig_manager()->runtime->settings.socket_path, SOCK_NONBLOCK);
    g_assert(fd >= 0);
    return fd;
}

static void wait_for(Worker *worker) {
    bool is_done = false;
    worker_after(worker, set_flag, &is_done);
    loop_turn_until(rig_manager()->runtime->loop, &is_done);
}

void rig_catch_up(void) {
    clients_take_hellos(rig_manager()->clients);
    wait_for(rig_manager()->runtime->proc_worker);
}

static void on_synced(G_GNUC_UNUSED Session *session, G_GNUC_UNUSED int64_t synced_ns, void *flag) {
    set_flag(flag);
}

void rig_sync(Session *session) {
    bool is_synced = false;
    session_sync(session, on_synced, &is_synced);
    loop_turn_until(rig_manager()->runtime->loop, &is_synced);
}

void rig_reset(void) {
    Manager *manager = rig_manager();
    Runtime *runtime = manager->runtime;
    do {
        rig_catch_up();
        g_autoptr(GList) clients = g_hash_table_get_values(manager->clients->by_pid);
        for (GList *link = clients; link; link = link->next)
            clients_end(link->data, PB__PROCESS__ENDING__ABRUPT, -1);
        while (manager->sessions->len > 0)
            manager_delete(manager->sessions->pdata[0]);
    } while (runtime->n_holds > 0 || quotas_used(runtime->quotas, getuid(), RESOURCE_CONNECTIONS) > 0);

    for (GList *link = manager->snapshot_sets.all.head; link; link = link->next)
        snapshot_set_remove_all(link->data);
    if (manager->snapshot_sets.all.length > 0)
        wait_for(runtime->snapshot_worker);
    snapshot_sets_clear(&manager->snapshot_sets);
    for (int resource = 0; resource < N_RESOURCES; resource++)
        g_assert_cmpuint(quotas_used(runtime->quotas, getuid(), resource), ==, 0);
}

Session *rig_start_session(char **options, int fd) {
    Manager *manager = rig_manager();
    g_autofree char *name = g_strdup_printf("s%u", manager->sessions->len);
    g_autoptr(Session) session =
        manager_new_session(manager, (Peer){ .uid = getuid() }, name, options, g_strv_length(options), NULL);
    g_assert(session);
    session_open(session);
    if (!outputs_open_passed_file(session, dup(fd), NULL))
        abort();
    manager_launch(session);
    return session;
}

void rig_check_session(Session *session, int fd) {
    session_stop(session, "the input has ended");
    while (session_state(session) != SESSION_STOPPED)
        loop_turn(rig_manager()->runtime->loop);

    g_autoptr(Capture) capture = capture_open(dup(fd), 0, "capture", NULL);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_assert(capture);
    /* A million open spans are within the rules, but exporting them would take all the fuzzer's time. */
    if (capture_summary(capture).n_bytes > 1 << 16)
        return;
    if (!export_run(capture, &(Query){ 0 }, &(ExportOptions){ .format = "perfetto" }, -1, "output", warnings,
                    NULL))
        abort();
    for (guint i = 0; i < capture_chunks(capture)->len; i++)
        g_assert(!g_array_index(capture_chunks(capture), ChunkEntry, i).damaged);
}

void take_bytes(const uint8_t **data, size_t *size, void *ret, size_t n) {
    size_t n_taken = MIN(n, *size);
    memset(ret, 0, n);
    if (n_taken > 0)
        memcpy(ret, *data, n_taken);
    *data += n_taken;
    *size -= n_taken;
}
