/* The calls that concern the whole process: time, ids, pausing, and why nothing is recorded. */

#include "libclient/bindings.h"
#include "libclient/contact.h"
#include "libclient/thread.h"
#include "libclient/traced.h"

uint64_t traced_now(void) {
    return monotonic_ns();
}

static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 32) * UINT64_C(0xd6e8feb86659fd93);
    x = (x ^ x >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return x ^ x >> 32;
}

/* Each process counts up from its own scattered start, which a fork wipes.
 * Pids alone repeat in containers. */
uint64_t traced_new_id(void) {
    if (!home_get())
        return scramble(monotonic_ns()) | 1;
    if (!LOAD(home->live.next_id)) {
        uint64_t none = 0, start = scramble(scramble(monotonic_ns()) ^ (uintptr_t)home ^ home->state.pid);
        atomic_compare_exchange_strong(&home->live.next_id, &none, start >> 2 | 1);
    }
    return atomic_fetch_add_explicit(&home->live.next_id, 1, memory_order_relaxed);
}

void traced_pause(void) {
    if (!home_get())
        return;
    traced_hints_.records_every_span = false;
    STORE(home->state.paused, true);
    state_announce();
}

void traced_resume(void) {
    if (!home_get())
        return;
    STORE(home->state.paused, false);
    /* seq_cst, in this order: the daemon sets `hold` and then reads the time, so one side undoes the hold. */
    atomic_compare_exchange_strong(&home->control.resumed_at, &(uint64_t){ 0 }, monotonic_ns());
    atomic_compare_exchange_strong(&home->control.hold, &(uint32_t){ HOLD_UNTIL_RESUME }, HOLD_NONE);
    state_announce();
}

void traced_note_crash(void) {
    if (home_get())
        STORE(home->control.has_uncaught_error, true);
}

static const char *const failure_texts[] = {
    [FAILURE_NONE] = "not recording: the daemon has gone",
    [FAILURE_NO_DAEMON] = "not recording: no daemon listens on the socket",
    [FAILURE_NO_ACCESS] = "not recording: no permission to use the daemon's socket",
    [FAILURE_BUSY] = "not recording: the daemon is busy or has refused this process; its log says why",
    [FAILURE_NO_DESCRIPTORS] = "not recording: out of file descriptors (RLIMIT_NOFILE)",
    [FAILURE_NO_MEMORY] =
        "not recording: no memory or address space for the rings (RLIMIT_AS, RLIMIT_MEMLOCK, or the cgroup's limit)",
    [FAILURE_FILE_LIMIT] = "not recording: RLIMIT_FSIZE is too low for the rings",
    [FAILURE_SYSTEM_CALL] = "not recording: a system call was refused, as by a seccomp filter",
};

const char *traced_status(void) {
    if (!home_get())
        return failure_texts[FAILURE_NO_MEMORY];
    bool enabled = traced_enabled();
    uint32_t gate = LOAD(home->control.gate);
    bool lacks_ring = !this_thread.writer || !this_thread.writer->ring;

    if (gate & GATE_ON ? lacks_ring : gate & GATE_ORPHAN)
        return failure_texts[LOAD(home->state.failure)];
    if (!(gate & GATE_ON))
        return gate ? "not recording: connected, but no session covers this process"
                    : failure_texts[FAILURE_BUSY];
    if (!enabled)
        return "not recording: paused";
    return gate_has_owner(gate) ? "recording" : "recording until the daemon answers";
}
