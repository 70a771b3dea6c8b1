#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "daemon/lib/base/units.h"
#include "daemon/runtime/log.h"
#include "daemon/runtime/poller.h"

typedef struct EpollPoller {
    Poller poller;
    int fd;
} EpollPoller;

static int epoll_fd(Poller *poller) {
    return ((EpollPoller *)poller)->fd;
}

static void add(Poller *poller, int fd, uint64_t token) {
    if (epoll_ctl(epoll_fd(poller), EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .u64 = token } }) <
        0)
        log_line(LOG_ERR, "cannot watch a descriptor: %s", strerror(errno));
}

static void withdraw(Poller *poller, int fd, G_GNUC_UNUSED uint64_t token) {
    epoll_ctl(epoll_fd(poller), EPOLL_CTL_DEL, fd, NULL);
}

static size_t wait_for_tokens(Poller *poller, int64_t timeout_ns, uint64_t ready[static POLLER_BATCH]) {
    struct epoll_event events[POLLER_BATCH];
    int timeout_ms = timeout_ns < 0 ? -1 : (int)MIN((timeout_ns + NS_PER_MS - 1) / NS_PER_MS, INT_MAX);
    int n = epoll_wait(epoll_fd(poller), events, POLLER_BATCH, timeout_ms);
    for (int i = 0; i < n; i++)
        ready[i] = events[i].data.u64;
    return MAX(n, 0);
}

static void destroy(Poller *poller) {
    close(epoll_fd(poller));
    g_free(poller);
}

Poller *poller_new_epoll(void) {
    int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0)
        return NULL;
    EpollPoller *self = g_new(EpollPoller, 1);
    *self = (EpollPoller){ { "epoll", false, add, withdraw, wait_for_tokens, destroy }, fd };
    return &self->poller;
}
