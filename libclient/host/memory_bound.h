/* How much memory the rings may take from a process. Every function needs the state's lock. */
#pragma once

#include "libclient/state.h"

#pragma GCC visibility push(hidden)

typedef enum RingNeed {
    NEED_FIRST_EXTENT, /* without it, a thread records nothing */
    NEED_GROWTH,
} RingNeed;

/* Reads the limits now, while a later chroot or seccomp filter cannot yet hide them. */
void memory_bound_measure(void);
/* Returns whether the process's rings, which hold `used` bytes, may take `size` more. */
bool memory_bound_allows(size_t used, size_t size, RingNeed need);
/* Tells the daemon that a ring was denied memory, so that it can explain any loss. */
void memory_bound_report(void);

#pragma GCC visibility pop
