/* Reaching the daemon. The client holds no connection: it sends one packet, and never waits for an answer. */
#pragma once

#include "libclient/state.h"

#pragma GCC visibility push(hidden)

#define LOSSLESS_PATIENCE_NS (RING_DEFAULT_WAIT_MS * INT64_C(1000000))

static inline bool gate_has_owner(uint32_t gate) {
    return !(gate & GATE_ORPHAN) && (gate & GATE_OWNER);
}

/* Says hello if no daemon owns the gate and an attempt is due at `now_ns`, a CLOCK_MONOTONIC_COARSE time. */
void contact_maintain(int64_t now_ns);
/* Tries once more if the process has recorded while the daemon's queue was full. */
void contact_before_exit(void);
/* Wakes the daemon if it sleeps on this process's wake-up futex. */
void contact_wake_daemon(void);

#pragma GCC visibility pop
