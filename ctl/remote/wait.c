#include "ctl/remote/wait.h"

#include <errno.h>
#include <glib-unix.h>
#include <sys/socket.h>

#include "ctl/cli/progress.h"
#include "daemon/lib/base/io.h"
#include "ipc/clock.h"
#include "ipc/control.h"
#include "ipc/message.h"
#include "proto/control.pb-c.h"

#define DEFAULT_TIMEOUT "30s"
#define MIN_TIMEOUT_MS 2
#define MAX_TIMEOUT_MS (24 * 3600 * 1000)
#define CONNECT_RETRY_US (10 * G_TIME_SPAN_MILLISECOND)

bool wait_timeout(int *ret_ms, GError **error) {
    const char *text = g_getenv("TRACED_TIMEOUT");
    int64_t ns = 0;
    bool is_valid = parse_duration(text && *text ? text : DEFAULT_TIMEOUT, &ns, error);
    if (!is_valid)
        g_prefix_error(error, "TRACED_TIMEOUT: ");
    *ret_ms = ns == 0 ? MAX_TIMEOUT_MS : (int)CLAMP(ns / NS_PER_MS, MIN_TIMEOUT_MS, MAX_TIMEOUT_MS);
    return is_valid;
}

/* A blocking connect() to a socket whose queue is full would wait for ever,
 * and poll() cannot wait for room. */
int wait_connect(int timeout_ms) {
    int64_t deadline_ns = monotonic_ns() + timeout_ms * NS_PER_MS;
    int fd;
    while ((fd = message_connect(message_socket_path(), SOCK_NONBLOCK)) == -EAGAIN) {
        if (monotonic_ns() >= deadline_ns)
            return -ETIMEDOUT;
        g_usleep(CONNECT_RETRY_US);
    }
    if (fd >= 0)
        g_unix_set_fd_nonblocking(fd, false, NULL);
    return fd;
}

/* Whatever comes back is a sign of life, even a closed connection, as when the caller is over its quota. */
static bool daemon_answers(int timeout_ms) {
    int connected = wait_connect(timeout_ms);
    if (connected < 0)
        return connected != -ETIMEDOUT;

    g_auto(Descriptor) fd = connected;
    Pb__Request request = PB__REQUEST__INIT;
    request.version = CONTROL_VERSION;
    request.has_verb = true;
    request.verb = PB__REQUEST__VERB__INFO;
    uint8_t packet[64];
    size_t size = pb__request__pack(&request, mempcpy(packet, CONTROL_MAGIC, CONTROL_MAGIC_SIZE));
    message_send(fd, packet, CONTROL_MAGIC_SIZE + size, NULL, 0, 0);
    return progress_poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout_ms) != 0;
}

bool wait_for_daemon(struct pollfd *fds, size_t n_fds, bool is_open_ended, GError **error) {
    int timeout_ms;
    if (!wait_timeout(&timeout_ms, error))
        return false;
    int64_t timeout_ns = timeout_ms * NS_PER_MS;
    for (unsigned n_halves = 0; is_open_ended || n_halves < 2 * TIMEOUTS_FOR_WORK; n_halves++) {
        if (progress_poll(fds, n_fds, timeout_ms / 2) != 0)
            return true;
        if (!daemon_answers(timeout_ms / 2) && poll(fds, n_fds, 0) == 0)
            return fail(error,
                        "the daemon has not answered for %s, so it is stopped or stuck; see its log, or "
                        "set TRACED_TIMEOUT to wait longer",
                        format_duration(timeout_ns).text);
    }
    return fail(error,
                "the daemon has not finished in %s, and may still do so; check its disk, or set "
                "TRACED_TIMEOUT to wait longer",
                format_duration(TIMEOUTS_FOR_WORK * timeout_ns).text);
}
