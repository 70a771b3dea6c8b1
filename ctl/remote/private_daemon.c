#include "ctl/remote/private_daemon.h"

#include <errno.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "ctl/cli/arguments.h"
#include "ctl/cli/installation.h"
#include "ctl/remote/wait.h"
#include "daemon/lib/base/io.h"
#include "ipc/call_plan.h"

/* A socket's path has room for 107 bytes. */
#define MAX_FOLDER_LENGTH 64

struct PrivateDaemon {
    char *folder, *socket_path;
    GPid pid;
    int pidfd; /* The pid alone could be reused, since `record` reaps all its children. */
    int timeout_ms;
    int stdin_fd; /* The daemon exits when this pipe to its standard input closes. */
};

/* The daemon leaves the terminal's session,
 * because Ctrl-C is for the program and the daemon must outlive it. */
static void leave_session(G_GNUC_UNUSED void *data) {
    setsid();
}

static bool becomes_readable(int fd, int timeout_ms) {
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout_ms)) > 0;
}

static bool spawn(PrivateDaemon *daemon, GError **error) {
    g_autofree char *program = installation_daemon(error);
    const char *words[] = { program,
                            "--private",
                            "--socket",
                            daemon->socket_path,
                            "--ready-fd=1",
                            "--max-processes=65536",
                            "--max-name-memory=4G",
                            NULL };
    g_autoptr(GPtrArray) command = g_ptr_array_new_null_terminated(0, g_free, true);
    for (const char **word = words; *word; word++)
        g_ptr_array_add(command, g_strdup(*word));
    cli_add_flags(command, cli_limits_for_daemon());
    g_auto(Descriptor) ready = -1;
    if (!program ||
        !g_spawn_async_with_pipes(NULL, (char **)command->pdata, NULL,
                                  G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_CLOEXEC_PIPES, leave_session, NULL,
                                  &daemon->pid, &daemon->stdin_fd, &ready, NULL, error))
        return false;
    daemon->pidfd = pidfd_open(daemon->pid, 0);
    char line[16];
    return (becomes_readable(ready, daemon->timeout_ms) && read(ready, line, sizeof(line)) > 0) ||
           fail(error, "the daemon could not start");
}

PrivateDaemon *private_daemon_start(GError **error) {
    g_autoptr(PrivateDaemon) daemon = g_new(PrivateDaemon, 1);
    *daemon = (PrivateDaemon){ .stdin_fd = -1, .pidfd = -1 };
    if (!wait_timeout(&daemon->timeout_ms, error))
        return NULL;
    const char *parent = strlen(g_get_tmp_dir()) < MAX_FOLDER_LENGTH ? g_get_tmp_dir() : "/tmp";
    g_autofree char *folder = g_build_filename(parent, "traced-XXXXXX", NULL);
    /* Root's programs may change their user, and must still reach the socket. */
    if (!g_mkdtemp(folder) || (geteuid() == 0 && chmod(folder, 0711) < 0)) {
        fail(error, "cannot make a folder in %s: %s; set TMPDIR to one that you can write", parent,
             strerror(errno));
        return NULL;
    }
    daemon->socket_path = g_build_filename(folder, "socket", NULL);
    daemon->folder = g_steal_pointer(&folder);
    if (!spawn(daemon, error))
        return NULL;
    g_setenv("TRACED_SOCKET", daemon->socket_path, true);
    return g_steal_pointer(&daemon);
}

/* A capture opens wherever its writing ended,
 * so killing a daemon that is stuck loses nothing that it wrote. */
static void wait_for_exit(const PrivateDaemon *daemon) {
    g_auto(Descriptor) pidfd = daemon->pidfd;
    if (pidfd >= 0 && !becomes_readable(pidfd, daemon->timeout_ms)) {
        cli_say("the private daemon did not exit, so it is killed");
        pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
    } else {
        TEMP_FAILURE_RETRY(waitpid(daemon->pid, NULL, 0));
    }
}

void private_daemon_free(PrivateDaemon *daemon) {
    if (!daemon)
        return;
    if (daemon->stdin_fd >= 0)
        close(daemon->stdin_fd);
    if (daemon->pid)
        wait_for_exit(daemon);
    if (daemon->folder) {
        g_autofree char *plan = g_build_filename(daemon->folder, CALL_PLAN_PRIVATE_NAME, NULL);
        unlink(plan);
        unlink(daemon->socket_path);
        rmdir(daemon->folder);
    }
    g_free(daemon->socket_path);
    g_free(daemon->folder);
    g_free(daemon);
}

GPid private_daemon_pid(const PrivateDaemon *daemon) {
    return daemon->pid;
}
