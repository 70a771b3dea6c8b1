/*
 * This folder fits the library to the process around it: its namespaces, its memory limit and the way to the
 * daemon. This file finds the daemon's socket.
 */
#include "libclient/host/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ipc/message.h"
#include "libclient/host/surroundings.h"

static const char *socket_path(void) {
    const char *remembered = home->state.listener.path;
    return *remembered && !secure_getenv("TRACED_SOCKET") ? remembered : message_socket_path();
}

static void identify_socket(const char *path, Listener *listener) {
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISSOCK(status.st_mode))
        return;
    listener->owner = status.st_uid;
    listener->device = status.st_dev;
    listener->inode = status.st_ino;
}

static int connect_at_side(const Listener *listener) {
    if (listener->inode == 0)
        return -ENOENT;
    struct sockaddr_un address;
    message_side_address(listener->device, listener->inode, &address);
    return message_connect_to(&address, SOCK_NONBLOCK);
}

/* The packet holds no descriptor and no hint but the name, so it does not matter who receives it. */
static void report_absence(const Listener *listener, int reason) {
    int socket = connect_at_side(listener);
    if (socket < 0)
        return;
    Hello hello = { .magic = HELLO_MAGIC, .version = HELLO_VERSION, .error = reason };
    const char *name = read_text_file("/proc/self/comm");
    memcpy(hello.name, name, strcspn(name, "\n") % sizeof(hello.name));
    message_send(socket, &hello, sizeof(hello), NULL, 0, MSG_DONTWAIT);
    close(socket);
}

void listener_report_absence(int reason) {
    report_absence(&home->state.listener, reason);
}

/* A set-uid program must not give its events to a daemon of its caller's choice, but it can say so. */
static void report_ignored_socket(void) {
    Listener chosen = { 0 };
    identify_socket(getenv("TRACED_SOCKET") ?: DEFAULT_SOCKET_PATH, &chosen);
    if (chosen.inode != home->state.listener.inode)
        report_absence(&chosen, HELLO_IS_PRIVILEGED);
}

void listener_remember(void) {
    Listener *listener = &home->state.listener;
    const char *path = secure_getenv("TRACED_SOCKET");
    if (path && strlen(path) < sizeof(listener->path))
        memcpy(listener->path, path, strlen(path) + 1);
    identify_socket(socket_path(), listener);
    if (getauxval(AT_SECURE))
        report_ignored_socket();
}

/* Under systemd the socket file is root's,
 * while the daemon runs as a user that it names in the control page. */
static bool is_our_daemon(int socket, const Listener *listener) {
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) == 0 &&
           (peer.uid == listener->owner || peer.uid == listener->daemon_uid);
}

int listener_connect(void) {
    Listener *listener = &home->state.listener;
    int socket = message_connect(socket_path(), SOCK_NONBLOCK);
    if (socket >= 0 || socket == -EAGAIN)
        identify_socket(socket_path(), listener);
    if (socket != -ENOENT && socket != -ENOTDIR && socket != -EACCES)
        return socket;

    int side = connect_at_side(listener);
    if (side < 0)
        return side == -EAGAIN ? side : socket;
    if (is_our_daemon(side, listener))
        return side;
    close(side);
    if (LOAD(home->state.retry_at_ns) == 0)
        listener_report_absence(HELLO_IS_CONFINED);
    return socket;
}
