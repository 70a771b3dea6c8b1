/* What the event loop needs of a kernel interface. A descriptor is known by a token that is never reused. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define POLLER_BATCH 64

typedef struct Poller Poller;
struct Poller {
    const char *name;
    bool is_one_shot; /* a descriptor must be added again after each report */
    void (*add)(Poller *poller, int fd, uint64_t token);
    void (*remove)(Poller *poller, int fd, uint64_t token);
    /* A negative timeout waits for ever. Returns how many tokens are ready. */
    size_t (*wait)(Poller *poller, int64_t timeout_ns, uint64_t ready[static POLLER_BATCH]);
    void (*free)(Poller *poller);
};

/* On failure these return NULL and set errno. */
Poller *poller_new_io_uring(void);
Poller *poller_new_epoll(void);
