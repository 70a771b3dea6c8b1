/*
 * This folder is a program of its own, which opens kernel events for always-on sessions so that the daemon
 * needs no privilege. This file sends its requests to the daemon.
 */
#include "daemon/privileged/daemon_link.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/units.h"
#include "ipc/control.h"
#include "ipc/message.h"

#define TIMEOUT_MS 30000
#define MAX_REPLY_SIZE (16 * MIB)

static bool send_request(int socket, Pb__Request__Verb verb, const char *session, const int *fds,
                         size_t n_fds) {
    Pb__Request request = PB__REQUEST__INIT;
    request.version = CONTROL_VERSION;
    request.has_verb = true;
    request.verb = verb;
    request.session = (char *)session;
    size_t size = CONTROL_MAGIC_SIZE + pb__request__get_packed_size(&request);
    g_autofree uint8_t *packet = g_malloc(size);
    pb__request__pack(&request, mempcpy(packet, CONTROL_MAGIC, CONTROL_MAGIC_SIZE));
    return message_send(socket, packet, size, fds, n_fds, 0) >= 0;
}

/* A long reply comes in a memfd. Only such a file has seals, and reading it cannot block. */
static Pb__Reply *read_long_reply(const Descriptors *passed, uint64_t size) {
    if (passed->n != 1 || size > MAX_REPLY_SIZE || fcntl(passed->fds[0], F_GET_SEALS) < 0)
        return NULL;
    g_autofree uint8_t *packed = g_malloc(size);
    return read_fully_at(passed->fds[0], packed, size, 0) ? pb__reply__unpack(NULL, size, packed) : NULL;
}

static Pb__Reply *receive_reply(int socket) {
    if (poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, TIMEOUT_MS) <= 0)
        return NULL;
    uint8_t packet[CONTROL_MAX_PACKET];
    Descriptors passed = { 0 };
    ssize_t size = message_receive(socket, packet, sizeof(packet), &passed, 0);
    Pb__Reply *reply = size > 0 ? pb__reply__unpack(NULL, size, packet) : NULL;
    if (reply && reply->in_file) {
        g_autoptr(Pb__Reply) pointer = reply;
        reply = read_long_reply(&passed, pointer->size);
    }
    descriptors_close(&passed);
    return reply;
}

Pb__Reply *daemon_ask(Pb__Request__Verb verb, const char *session, const int *fds, size_t n_fds,
                      GError **error) {
    int result = message_connect(message_socket_path(), SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (result < 0) {
        fail_errno(error, -result, "cannot reach the daemon at %s", message_socket_path());
        return NULL;
    }
    g_auto(Descriptor) socket = result;
    g_autoptr(Pb__Reply) reply =
        send_request(socket, verb, session, fds, n_fds) ? receive_reply(socket) : NULL;
    if (reply && !reply->error)
        return g_steal_pointer(&reply);
    fail(error, "%s", reply ? reply->error : "the daemon did not answer");
    return NULL;
}
