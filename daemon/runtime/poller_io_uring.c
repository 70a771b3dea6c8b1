#include <errno.h>
#include <liburing.h>
#include <poll.h>

#include "daemon/lib/base/units.h"
#include "daemon/runtime/poller.h"

#define QUEUE_DEPTH 256
#define NO_TOKEN 0

typedef struct UringPoller {
    Poller poller;
    struct io_uring ring;
} UringPoller;

static struct io_uring *ring_of(Poller *poller) {
    return &((UringPoller *)poller)->ring;
}

static struct io_uring_sqe *next_entry(struct io_uring *ring) {
    struct io_uring_sqe *entry;
    while (!(entry = io_uring_get_sqe(ring)))
        io_uring_submit(ring);
    return entry;
}

static void add(Poller *poller, int fd, uint64_t token) {
    struct io_uring_sqe *entry = next_entry(ring_of(poller));
    io_uring_prep_poll_add(entry, fd, POLLIN);
    io_uring_sqe_set_data64(entry, token);
}

static void withdraw(Poller *poller, G_GNUC_UNUSED int fd, uint64_t token) {
    struct io_uring_sqe *entry = next_entry(ring_of(poller));
    io_uring_prep_poll_remove(entry, token);
    io_uring_sqe_set_data64(entry, NO_TOKEN);
}

/*
 * The wait is a poll of the ring's descriptor. Since Linux 6.5, a thread that waits inside io_uring counts as
 * waiting for I/O, so an idle daemon would show as a CPU in iowait.
 */
static size_t wait_for_tokens(Poller *poller, int64_t timeout_ns, uint64_t ready[static POLLER_BATCH]) {
    struct io_uring *ring = ring_of(poller);
    io_uring_submit(ring);
    struct timespec timeout = { timeout_ns / NS_PER_S, timeout_ns % NS_PER_S };
    if (io_uring_cq_ready(ring) == 0 && timeout_ns != 0)
        ppoll(&(struct pollfd){ ring->ring_fd, POLLIN, 0 }, 1, timeout_ns < 0 ? NULL : &timeout, NULL);

    struct io_uring_cqe *completions[POLLER_BATCH];
    unsigned n = io_uring_peek_batch_cqe(ring, completions, POLLER_BATCH);
    for (unsigned i = 0; i < n; i++)
        ready[i] = io_uring_cqe_get_data64(completions[i]);
    io_uring_cq_advance(ring, n);
    return n;
}

/* A seccomp filter may allow io_uring_setup and still deny io_uring_enter.
 * Returns a negative error number. */
static int check_usable(struct io_uring *ring) {
    /* Before Linux 5.11, which added this feature, a full completion queue refuses new requests. */
    if (!(ring->features & IORING_FEAT_EXT_ARG))
        return -ENOSYS;
    struct io_uring_sqe *entry = next_entry(ring);
    io_uring_prep_nop(entry);
    io_uring_sqe_set_data64(entry, NO_TOKEN);
    return io_uring_submit(ring);
}

static void destroy(Poller *poller) {
    io_uring_queue_exit(ring_of(poller));
    g_free(poller);
}

Poller *poller_new_io_uring(void) {
    UringPoller *self = g_new(UringPoller, 1);
    self->poller = (Poller){ "io_uring", true, add, withdraw, wait_for_tokens, destroy };
    int r = io_uring_queue_init(QUEUE_DEPTH, &self->ring, 0);
    if (r < 0) {
        g_free(self);
        errno = -r;
        return NULL;
    }

    r = check_usable(&self->ring);
    if (r < 0) {
        destroy(&self->poller);
        errno = -r;
        return NULL;
    }
    return &self->poller;
}
