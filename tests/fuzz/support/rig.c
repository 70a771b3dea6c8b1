#include "tests/fuzz/support/rig.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "daemon/control/export_process.h"
#include "daemon/control/server.h"
#include "daemon/lib/export/export.h"
#include "daemon/runtime/log.h"
#include "daemon/sink/flight/snapshot_set.h"

static Daemon the_daemon;
static char *folder;

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status, G_GNUC_UNUSED int kind,
                        G_GNUC_UNUSED struct FTW *walk) {
    return remove(path);
}

static void close_daemon(void) {
    bool closed =
        the_daemon.n_busy > 0 /* libFuzzer is leaving in mid-input */ || daemon_close(&the_daemon, NULL);
    exporter_close();
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_assert(closed);
}

Daemon *rig_daemon(void) {
    if (folder)
        return &the_daemon;
    folder = g_dir_make_tmp("traced-fuzz-XXXXXX", NULL);
    g_assert(folder);
    signal(SIGPIPE, SIG_IGN);
    g_unsetenv("NOTIFY_SOCKET");
    the_daemon.settings = daemon_settings_default();
    if (!exporter_open(NULL))
        abort();
    log_open(LOG_CRIT);
    the_daemon.settings.loop = LOOP_EPOLL;
    the_daemon.settings.socket_path = g_build_filename(folder, "socket", NULL);
    the_daemon.settings.state_dir = folder;
    if (!daemon_open(&the_daemon, NULL))
        abort();
    atexit(close_daemon);
    return &the_daemon;
}

int rig_connect(void) {
    int fd = message_connect(rig_daemon()->settings.socket_path, SOCK_NONBLOCK);
    g_assert(fd >= 0);
    return fd;
}

static void wait_for(Worker *worker) {
    bool done = false;
    worker_submit(worker, NULL, set_flag, &done);
    while (!done)
        loop_turn(the_daemon.loop);
}

void rig_catch_up(void) {
    server_take_hellos(rig_daemon()->server);
    wait_for(the_daemon.proc_worker);
}

void rig_reset(void) {
    Daemon *daemon = rig_daemon();
    do {
        rig_catch_up();
        g_autoptr(GList) clients = g_hash_table_get_values(daemon->clients);
        for (GList *link = clients; link; link = link->next)
            client_end(link->data, PB__PROCESS__ENDING__ABRUPT, NULL);
        while (daemon->sessions->len > 0)
            session_delete(daemon->sessions->pdata[0]);
    } while (daemon->n_busy > 0 || quotas_used(daemon->quotas, getuid(), RESOURCE_CONNECTIONS) > 0);

    for (GList *link = daemon->albums.head; link; link = link->next)
        album_trim(link->data, 0, 0);
    if (daemon->albums.length > 0)
        wait_for(daemon->snapshot_worker);
    albums_free(daemon);
    for (int resource = 0; resource < N_RESOURCES; resource++)
        g_assert_cmpuint(quotas_used(daemon->quotas, getuid(), resource), ==, 0);
}

Session *rig_start_session(char **options, int fd) {
    Daemon *daemon = rig_daemon();
    g_autofree char *name = g_strdup_printf("s%u", daemon->sessions->len);
    g_autoptr(Session) session =
        session_new(daemon, (Peer){ .uid = getuid() }, name, options, g_strv_length(options), NULL);
    g_assert(session);
    session_reset_tables(session);
    if (!session_open_output(session, (SpoolTarget){ .fd = dup(fd) }, NULL))
        abort();
    session_launch(session);
    return session;
}

void rig_check_session(Session *session, int fd) {
    session_stop(session, "the input has ended", NULL, NULL);
    while (session->status.state != PB__SESSION_STATUS__STATE__STOPPED)
        loop_turn(the_daemon.loop);

    g_autoptr(Capture) capture = capture_open(dup(fd), 0, "capture", NULL);
    g_autoptr(GPtrArray) remarks = g_ptr_array_new_with_free_func(g_free);
    g_assert(capture);
    /* A million open spans are within the rules, but exporting them would take all the fuzzer's time. */
    if (capture_summary(capture).n_bytes > 1 << 16)
        return;
    if (!export_run(capture, &(Query){ 0 }, &(ExportOptions){ .format = "perfetto" }, -1, "output", remarks,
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
