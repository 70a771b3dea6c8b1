/* The daemon's start and end. `tracedctl daemon --help` describes its options. */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "daemon/capture/io.h"
#include "daemon/capture/units.h"
#include "daemon/config.h"
#include "daemon/drain.h"
#include "daemon/flight/album.h"
#include "daemon/log.h"
#include "daemon/server.h"
#include "daemon/service.h"
#include "daemon/state_folder.h"
#include "ipc/clock.h"

#define SHUTDOWN_PATIENCE_NS (30 * NS_PER_S)

static Daemon the_daemon;
static int signal_fd;

/* Takes --name=value and --name value. */
static bool parse_arguments(DaemonSettings *settings, char **words, GError **error) {
    const char *loop = g_getenv("TRACED_LOOP");
    if (loop && !option_set(option_find(daemon_options, "loop"), settings, loop, error))
        return false;

    for (; *words; words++) {
        if (!g_str_has_prefix(*words, "--"))
            return fail_usage(error, "unexpected '%s'", *words);
        const Option *option = option_find(daemon_options, *words + 2);
        g_autofree char *pair = option && option->value_name && words[1]
                                    ? g_strconcat(option->name, "=", *++words, NULL)
                                    : g_strdup(*words + 2);
        if (!options_apply(daemon_options, settings, &pair, 1, error))
            return false;
    }
    return true;
}

static void choose_folders(DaemonSettings *settings) {
    if (settings->is_private)
        return;
    bool is_system = geteuid() == 0 || g_getenv("STATE_DIRECTORY");
    if (!settings->config_dir && is_system && (!settings->state_dir || g_getenv("NOTIFY_SOCKET")))
        settings->config_dir = g_strdup("/etc/traced");
    if (!settings->state_dir)
        settings->state_dir = is_system ? g_strdup(g_getenv("STATE_DIRECTORY") ?: "/var/lib/traced")
                                        : g_build_filename(g_get_user_state_dir(), "traced", NULL);
}

static void prepare_process(void) {
    /* Before any thread starts, so that all inherit the mask. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    /* Each client takes two descriptors. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    /* Chunks come and go by the megabyte, and handing their pages back each time would cost more than coding
     * them. */
    mallopt(M_TRIM_THRESHOLD, 4 * MIB);
    mallopt(M_MMAP_THRESHOLD, MIB);
}

static void on_signal(void *context) {
    Daemon *daemon = context;
    struct signalfd_siginfo info;
    if (read(signal_fd, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGHUP)
        config_reload(daemon);
    else
        daemon->stopping = true;
}

static void set_flag(void *flag) {
    *(bool *)flag = true;
}

static bool daemon_open(Daemon *daemon, GError **error) {
    daemon->loop = loop_new(daemon->settings.loop, error);
    if (!daemon->loop)
        return false;
    daemon->boot_id = procfs_boot_id();
    daemon->quotas = quotas_new(daemon->settings.limits);
    daemon->sentinels = sentinels_new(daemon->loop, drain_on_bell, daemon);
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

    daemon->server = server_new(daemon, service_open(daemon), error);
    if (!daemon->server || (daemon->settings.state_dir && !state_folder_load(daemon, error)))
        return false;
    config_load(daemon);
    service_adopt_clients(daemon);
    return true;
}

static void serve(Daemon *daemon) {
    Watch *signals = loop_watch(daemon->loop, signal_fd, on_signal, daemon);
    Watch *parent = daemon->settings.is_private
                        ? loop_watch(daemon->loop, STDIN_FILENO, set_flag, &daemon->stopping)
                        : NULL;
    log_line(LOG_INFO, "version " TRACED_VERSION " is ready, on %s", loop_backend_name(daemon->loop));
    if (daemon->settings.ready_fd) {
        dprintf((int)daemon->settings.ready_fd, "ready\n");
        close((int)daemon->settings.ready_fd);
    }

    while (!daemon->stopping)
        loop_turn(daemon->loop);
    watch_free(parent);
    watch_free(signals);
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

    bool out_of_time = false;
    Timer deadline = { .callback = set_flag, .context = &out_of_time };
    timer_arm(&deadline, daemon->loop, monotonic_ns() + SHUTDOWN_PATIENCE_NS);
    while (daemon->n_busy > 0 && !out_of_time)
        loop_turn(daemon->loop);
    timer_disarm(&deadline);
    return !out_of_time;
}

static bool daemon_close(Daemon *daemon, GError **error) {
    if (!wind_down(daemon))
        return fail(error, "gave up waiting for a file or a reader");
    worker_free(daemon->snapshot_worker);
    worker_free(daemon->proc_worker);
    worker_free(daemon->disk_worker);
    worker_free(daemon->chore_worker);
    sentinels_free(daemon->sentinels);
    loop_free(daemon->loop);
    albums_free(daemon);
    return quotas_free(daemon->quotas) || fail(error, "a quota was not refunded; please report this");
}

static bool run(Daemon *daemon, char **words, GError **error) {
    daemon->settings = daemon_settings_default();
    if (!parse_arguments(&daemon->settings, words, error)) {
        g_prefix_error(error, "see 'tracedctl daemon --help': ");
        return false;
    }
    choose_folders(&daemon->settings);
    prepare_process();
    log_open(daemon->settings.is_private ? LOG_ERR : LOG_INFO);

    bool opened = daemon_open(daemon, error);
    if (opened)
        serve(daemon);
    bool closed = daemon->loop && daemon_close(daemon, opened ? error : NULL);
    /* Its tracedctl made a folder for the socket, and may have been killed. */
    if (daemon->settings.is_private && daemon->settings.socket_path) {
        g_autofree char *folder = g_path_get_dirname(daemon->settings.socket_path);
        rmdir(folder);
    }
    return opened && closed;
}

int main(G_GNUC_UNUSED int argc, char **argv) {
    if (g_strcmp0(argv[1], "--version") == 0)
        return puts("traced " TRACED_VERSION) < 0;
    if (g_strcmp0(argv[1], "--help") == 0)
        return puts("The daemon of traced. 'tracedctl daemon --help' lists its options.") < 0;

    g_autoptr(GError) error = NULL;
    if (!run(&the_daemon, argv + 1, &error))
        log_line(LOG_ERR, "%s", error->message);
    log_close();
    return !error ? EXIT_SUCCESS : g_error_matches(error, TRACED_ERROR, ERROR_USAGE) ? 2 : EXIT_FAILURE;
}
