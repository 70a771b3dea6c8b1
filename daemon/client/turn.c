#include "daemon/client/turn.h"

#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "ipc/clock.h"

#define SLICE_NS (10 * NS_PER_MS)

void turn_begin(Turn *turn) {
    *turn = (Turn){ .slice_end_ns = monotonic_ns() + SLICE_NS };
}

void turn_resume(Turn *turn) {
    turn->cpu_mark_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    turn->slice_end_ns = monotonic_ns() + SLICE_NS;
    turn->is_slice_over = false;
}

/* The cost is measured in CPU time, so that a daemon that was stopped or starved blames no client. */
Fault turn_check_cost(Turn *turn) {
    if (monotonic_ns() < turn->slice_end_ns)
        return NULL;
    int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    turn->cpu_used_ns += cpu_ns - (turn->cpu_mark_ns ?: cpu_ns);
    turn->cpu_mark_ns = cpu_ns;
    turn->is_slice_over = true;
    if (turn->cpu_used_ns > (int64_t)limits.backlog_ns)
        return "its backlog takes longer to read than --max-backlog-time";
    return NULL;
}
