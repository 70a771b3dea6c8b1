#include "daemon/control/side_socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/lib/base/io.h"
#include "daemon/runtime/log.h"
#include "ipc/message.h"

#define MAX_WAITING 65536

static bool is_reachable_by_all(const char *path) {
    g_autofree char *folder = realpath(path, NULL);
    if (!folder)
        return false;
    for (char *slash; (slash = strrchr(folder, '/')) != folder;) {
        *slash = '\0';
        struct stat status;
        if (stat(folder, &status) < 0 || !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

void side_socket_open(SideSocket *side, int main_fd) {
    *side = (SideSocket){ -1, .waiting = g_hash_table_new(NULL, NULL) };
    struct sockaddr_un main_address = { 0 }, address;
    struct stat status;
    if (getsockname(main_fd, (struct sockaddr *)&main_address, &(socklen_t){ sizeof(main_address) - 1 }) <
            0 ||
        stat(main_address.sun_path, &status) < 0)
        return;
    side->is_public = status.st_mode & S_IWOTH && is_reachable_by_all(main_address.sun_path);

    message_side_address(status.st_dev, status.st_ino, &address);
    g_auto(Descriptor) fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
        listen(fd, SIDE_BACKLOG) == 0)
        side->fd = g_steal_fd(&fd);
    else
        log_peer(geteuid(), getpid(),
                 "processes inside a chroot will not reach this daemon: cannot listen on @%s: %s",
                 address.sun_path + 1, strerror(errno));
}

void side_socket_close(SideSocket *side) {
    if (side->fd >= 0)
        close(side->fd);
    g_hash_table_unref(side->waiting);
}

bool side_socket_accepted(const SideSocket *side, int connection_fd) {
    struct sockaddr_un own = { 0 };
    getsockname(connection_fd, (struct sockaddr *)&own, &(socklen_t){ sizeof(own) });
    return side->fd >= 0 && !own.sun_path[0];
}

bool side_socket_admits(const SideSocket *side, uid_t uid) {
    return side->is_public || uid == 0 || uid == geteuid();
}

void side_socket_note_waiting(SideSocket *side, pid_t pid) {
    if (pid > 0 && g_hash_table_size(side->waiting) < MAX_WAITING)
        g_hash_table_add(side->waiting, GINT_TO_POINTER(pid));
}

void side_socket_note_arrival(SideSocket *side, pid_t pid) {
    g_hash_table_remove(side->waiting, GINT_TO_POINTER(pid));
}

GArray *side_socket_find_ended(const SideSocket *side) {
    GArray *ended = g_array_new(false, false, sizeof(pid_t));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, side->waiting);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        pid_t pid = GPOINTER_TO_INT(key);
        /* getpgid() needs no permission, and cannot block as /proc can. */
        if (getpgid(pid) < 0 && errno == ESRCH)
            g_array_append_val(ended, pid);
    }
    return ended;
}

unsigned side_socket_count_missing(SideSocket *side, const GArray *ended) {
    unsigned n_missing = 0;
    for (guint i = 0; i < ended->len; i++)
        n_missing += g_hash_table_remove(side->waiting, GINT_TO_POINTER(g_array_index(ended, pid_t, i)));
    return n_missing;
}
