/*
 * The output is written to a file that has no name (O_TMPFILE), in the folder where it belongs. So the kernel
 * removes it however tracedctl ends, even by SIGKILL. A commit syncs the file, links it under a hidden name
 * and renames that over the target, because link() cannot replace a file.
 *
 * NFS, FAT and some FUSE file systems have no nameless files. There the hidden name exists from the start,
 * and a signal handler removes it. The writer holds a lock on the file, so the next writer of the same target
 * can tell what a SIGKILL left behind, and removes it.
 */
#include "ctl/cli/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/capture/mask/policy.h"

#define NEW_FILE_MODE 0666
#define MAX_NAME_IN_TEMPORARY 200

static char discarded_path[PATH_MAX];

static void discard_and_die(int number) {
    unlink(discarded_path);
    signal(number, SIG_DFL);
    raise(number);
}

static void discard_on_signal(const char *path) {
    g_strlcpy(discarded_path, path, sizeof(discarded_path));
    const int numbers[] = { SIGHUP, SIGINT, SIGTERM };
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (signal(numbers[i], discard_and_die) == SIG_IGN)
            signal(numbers[i], SIG_IGN);
}

/* The lock is exclusive, which on NFS takes a descriptor that is open for writing. */
static void remove_if_abandoned(const char *path) {
    g_auto(Descriptor) fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        unlink(path);
}

static ShortText descriptor_path(int fd) {
    ShortText path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

/* A nameless file can get a name only through /proc, which a chroot may lack. */
static int open_nameless(const char *folder, int mode) {
    g_auto(Descriptor) fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    return fd >= 0 && access(descriptor_path(fd).text, F_OK) == 0 ? g_steal_fd(&fd) : -1;
}

static int open_unfinished(Destination *destination, int mode) {
    g_autofree char *folder = g_path_get_dirname(destination->path),
                    *name = g_path_get_basename(destination->path);
    destination->temporary_path = g_strdup_printf("%s/.%.*s.unfinished", folder, MAX_NAME_IN_TEMPORARY, name);
    remove_if_abandoned(destination->temporary_path);

    int fd = open_nameless(folder, mode);
    if (fd < 0) {
        fd = open(destination->temporary_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        destination->has_hidden_name = fd >= 0;
    }
    if (destination->has_hidden_name)
        discard_on_signal(destination->temporary_path);
    if (fd >= 0)
        flock(fd, LOCK_EX | LOCK_NB);
    return fd;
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

    int mode = existing ? (int)(existing->st_mode & ACCESSPERMS) : NEW_FILE_MODE;
    /* A file that may hold credentials is for its owner alone. */
    if (mask_policy.reveal)
        mode &= S_IRWXU;
    return open_unfinished(destination, mode);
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

static bool fail_to_write(const Destination *destination, const char *path, GError **error) {
    if (errno == EEXIST)
        return fail(error, "cannot write %s: another command is writing it; if none is, remove %s", path,
                    destination->temporary_path);
    return fail_errno(error, errno, "cannot write %s", path);
}

Destination *destination_open(const char *path, GError **error) {
    g_autoptr(Destination) destination = g_new0(Destination, 1);
    destination->path = g_strdup(path);
    destination->fd = open_path(destination);
    if (destination->fd < 0) {
        fail_to_write(destination, path, error);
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

/* EINVAL means that the file system cannot sync.
 * A folder that may be written but not read cannot be opened. */
bool sync_file(int fd, const char *path, GError **error) {
    g_autofree char *folder_path = g_path_get_dirname(path);
    g_auto(Descriptor) folder = open(folder_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int fds[] = { fd, folder };
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        if (fds[i] >= 0 && fsync(fds[i]) < 0 && errno != EINVAL)
            return fail_errno(error, errno, "cannot write %s", path);
    return true;
}

bool destination_commit(Destination *destination, GError **error) {
    if (!destination->temporary_path)
        return true;
    /* The data reaches the disk before the name does,
     * or a crash could leave an empty file for the old one. */
    if (fsync(destination->fd) < 0 && errno != EINVAL)
        return fail_to_write(destination, destination->path, error);

    destination->has_hidden_name =
        destination->has_hidden_name || linkat(AT_FDCWD, descriptor_path(destination->fd).text, AT_FDCWD,
                                               destination->temporary_path, AT_SYMLINK_FOLLOW) == 0;
    if (!destination->has_hidden_name || rename(destination->temporary_path, destination->path) < 0)
        return fail_to_write(destination, destination->path, error);
    destination->has_hidden_name = false;
    return sync_file(-1, destination->path, error);
}

void destination_free(Destination *destination) {
    if (!destination)
        return;
    *discarded_path = '\0';
    if (destination->has_hidden_name)
        unlink(destination->temporary_path);
    if (destination->fd >= 0)
        close(destination->fd);
    g_free(destination->temporary_path);
    g_free(destination->path);
    g_free(destination);
}
