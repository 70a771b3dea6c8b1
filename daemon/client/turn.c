#include "daemon/client/turn.h"

#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "ipc/clock.h"

#define SLICE_NS (10 * NS_PER_MS)
/* A turn that is over this soon cannot have been preempted for long,
 * so its length stands for its CPU time. */
#define SHORT_TURN_NS (100 * NS_PER_US)

static _Thread_local struct {
    int64_t begin_ns;
    int64_t cpu_mark_ns; /* about what the thread's CPU clock read at the turn's begin */
    int64_t used_before_ns;
    bool is_over;
} turn;

void turn_prepare(void) {
    turn.cpu_mark_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

void turn_begin(int64_t used_ns) {
    turn.begin_ns = monotonic_ns();
    turn.used_before_ns = used_ns;
    turn.is_over = false;
}

/* The cost is measured in CPU time, so that a daemon that was stopped or starved blames no client. */
Fault turn_fault_for_cost(int64_t used_ns) {
    return used_ns > (int64_t)limits.backlog_ns ? "its backlog takes longer to read than --max-backlog-time"
                                                : NULL;
}

Fault turn_check_cost(void) {
    if (monotonic_ns() - turn.begin_ns < SLICE_NS)
        return NULL;
    turn.is_over = true;
    return turn_fault_for_cost(turn.used_before_ns + clock_read_ns(CLOCK_THREAD_CPUTIME_ID) -
                               turn.cpu_mark_ns);
}

bool turn_is_over(void) {
    return turn.is_over;
}

int64_t turn_end(void) {
    int64_t length_ns = monotonic_ns() - turn.begin_ns, mark_ns = turn.cpu_mark_ns;
    if (length_ns < SHORT_TURN_NS)
        turn.cpu_mark_ns += length_ns;
    else
        turn_prepare();
    return CLAMP(turn.cpu_mark_ns - mark_ns, 0, length_ns);
}
