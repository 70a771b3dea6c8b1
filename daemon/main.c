/* The daemon's start and end. `tracedctl daemon --help` describes its options. */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "daemon/control/export_process.h"
#include "daemon/daemon.h"
#include "daemon/lib/base/io.h"
#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "daemon/manager/config.h"
#include "daemon/runtime/log.h"
#include "ipc/call_plan.h"

static DaemonSettings daemon_settings;
static int signal_fd;

static const Option *find_option(DaemonSettings *settings, const char *name, void **ret_target) {
    const Option *own = option_find(daemon_options, name) ?: option_find(quota_options, name);
    *ret_target = own ? (void *)settings : &limits;
    return own ?: option_find(shared_limit_options, name) ?: option_find(daemon_limit_options, name);
}

/* Takes --name=value and --name value. */
static bool parse_arguments(DaemonSettings *settings, char **words, GError **error) {
    const char *loop = g_getenv("TRACED_LOOP");
    if (loop && !option_set(option_find(daemon_options, "loop"), settings, loop, error))
        return false;

    for (; *words; words++) {
        if (!g_str_has_prefix(*words, "--"))
            return fail_usage(error, "unexpected '%s'", *words);
        g_auto(GStrv) pair = g_strsplit(*words + 2, "=", 2);
        void *target;
        const Option *option = find_option(settings, pair[0] ?: "", &target);
        if (!option)
            return fail_usage(error, "unknown option '%s'", *words);
        const char *value = pair[1];
        if (!value)
            value = option->value_name && words[1] ? *++words : "yes";
        if (!option_set(option, target, value, error))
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
    /* The signals are blocked before any thread starts, so that all threads inherit the mask. */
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
    Manager *manager = context;
    struct signalfd_siginfo info;
    if (read(signal_fd, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGHUP)
        config_reload(manager);
    else
        manager->runtime->is_stopping = true;
}

static void serve(Manager *manager) {
    Runtime *runtime = manager->runtime;
    Watch *signals = loop_watch(runtime->loop, signal_fd, on_signal, manager), *parent = NULL;
    /* A private daemon ends with its tracedctl, which holds the other end of its standard input. */
    if (runtime->settings.is_private)
        parent = loop_watch(runtime->loop, STDIN_FILENO, set_flag, &runtime->is_stopping);
    log_line(LOG_INFO, "version " TRACED_VERSION " is ready, on %s", loop_backend_name(runtime->loop));
    if (runtime->settings.ready_fd) {
        dprintf((int)runtime->settings.ready_fd, "ready\n");
        close((int)runtime->settings.ready_fd);
    }

    loop_turn_until(runtime->loop, &runtime->is_stopping);
    watch_free(parent);
    watch_free(signals);
}

static bool run(DaemonSettings *settings, char **words, GError **error) {
    *settings = daemon_settings_default();
    if (!parse_arguments(settings, words, error)) {
        g_prefix_error(error, "see 'tracedctl daemon --help': ");
        return false;
    }
    choose_folders(settings);
    prepare_process();
    if (!exporter_open(error))
        return false;
    log_open(settings->is_private ? LOG_ERR : LOG_INFO);

    Daemon *daemon = daemon_open(settings, error);
    if (daemon)
        serve(daemon_manager(daemon));
    bool is_closed = daemon && daemon_close(daemon, error);
    exporter_close();
    /* A private daemon's tracedctl made a folder for the socket, and may have been killed since. */
    if (settings->is_private && settings->socket_path) {
        g_autofree char *folder = g_path_get_dirname(settings->socket_path);
        g_autofree char *plan = g_build_filename(folder, CALL_PLAN_PRIVATE_NAME, NULL);
        unlink(plan);
        rmdir(folder);
    }
    return is_closed;
}

int main(G_GNUC_UNUSED int argc, char **argv) {
    if (g_strcmp0(argv[1], "--version") == 0)
        return puts("traced " TRACED_VERSION) < 0;
    if (g_strcmp0(argv[1], "--help") == 0)
        return puts("The daemon of traced. 'tracedctl daemon --help' lists its options.") < 0;
    if (g_strcmp0(argv[1], EXPORTER_FLAG) == 0)
        exporter_serve();

    g_autoptr(GError) error = NULL;
    if (!run(&daemon_settings, argv + 1, &error))
        log_line(LOG_ERR, "%s", error->message);
    log_close();
    if (!error)
        return EXIT_SUCCESS;
    return g_error_matches(error, TRACED_ERROR, ERROR_USAGE) ? 2 : EXIT_FAILURE;
}
