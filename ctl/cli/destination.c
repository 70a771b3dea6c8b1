#include "ctl/cli/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/lib/capture/mask/policy.h"

#define NEW_FILE_MODE 0666
#define MAX_NAME_IN_TEMPORARY 200

static char *temporary_name(const char *path) {
    g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
    return g_strdup_printf("%s/.%.*s.XXXXXX", folder, MAX_NAME_IN_TEMPORARY, name);
}

/* A link is followed, so that its target is replaced and the link stays; a file keeps its permissions. */
static int open_beside(Destination *destination, const struct stat *existing) {
    if (existing) {
        char *target = realpath(destination->path, NULL);
        if (!target || access(target, W_OK) < 0) {
            free(target);
            return -1;
        }
        g_free(destination->path);
        destination->path = target;
    }

    g_autofree char *name = temporary_name(destination->path);
    int mode = existing ? (int)(existing->st_mode & ACCESSPERMS) : NEW_FILE_MODE;
    /* A file that may hold credentials is for its owner alone. */
    if (mask_policy.reveal)
        mode &= S_IRWXU;
    int fd = g_mkstemp_full(name, O_RDWR | O_CLOEXEC, mode);
    if (fd >= 0)
        destination->temporary_path = g_steal_pointer(&name);
    return fd;
}

bool is_standard_output(const char *path) {
    return g_str_equal(path, "-") || g_str_equal(path, "/dev/stdout");
}

static int open_path(Destination *destination) {
    if (is_standard_output(destination->path))
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);

    struct stat status;
    if (stat(destination->path, &status) < 0)
        return errno == ENOENT && *destination->path ? open_beside(destination, NULL) : -1;
    if (S_ISREG(status.st_mode))
        return open_beside(destination, &status);
    return open(destination->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
}

Destination *destination_open(const char *path, GError **error) {
    g_autoptr(Destination) destination = g_new0(Destination, 1);
    destination->path = g_strdup(path);
    destination->fd = open_path(destination);
    if (destination->fd < 0) {
        fail_errno(error, errno, "cannot write %s", path);
        return NULL;
    }
    return g_steal_pointer(&destination);
}

Destination *destination_open_export(const char *path, bool is_binary, GError **error) {
    g_autoptr(Destination) destination = destination_open(path, error);
    if (destination && is_binary && isatty(destination->fd)) {
        fail_usage(error, "this format is not text; give -o a file, or pipe the output");
        return NULL;
    }
    return g_steal_pointer(&destination);
}

static char discarded_path[PATH_MAX];

static void discard_and_die(int number) {
    unlink(discarded_path);
    signal(number, SIG_DFL);
    raise(number);
}

void destination_discard_on_signal(const Destination *destination) {
    if (!destination->temporary_path)
        return;
    g_strlcpy(discarded_path, destination->temporary_path, sizeof(discarded_path));

    const int numbers[] = { SIGHUP, SIGINT, SIGTERM };
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (signal(numbers[i], discard_and_die) == SIG_IGN)
            signal(numbers[i], SIG_IGN);
}

bool destination_commit(Destination *destination, GError **error) {
    if (!destination->temporary_path)
        return true;

    /* Network file systems report a full disk only at a close, and callers may still want the descriptor. */
    if (close(dup(destination->fd)) < 0 || rename(destination->temporary_path, destination->path) < 0)
        return fail_errno(error, errno, "cannot write %s", destination->path);
    g_clear_pointer(&destination->temporary_path, g_free);
    return true;
}

void destination_free(Destination *destination) {
    if (!destination)
        return;
    if (destination->fd >= 0)
        close(destination->fd);
    if (destination->temporary_path)
        unlink(destination->temporary_path);
    g_free(destination->temporary_path);
    g_free(destination->path);
    g_free(destination);
}
