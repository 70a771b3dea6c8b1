#include "daemon/lib/stacks/short_threads.h"

#include <unistd.h>

#include "daemon/lib/base/units.h"
#include "daemon/lib/probes/perf_event.h"

#define PERIODS_FOR_BURST 8
#define MAX_PERIODS_OWED 256
#define MIN_BURST_PERIOD_NS (40 * NS_PER_US)
#define MAX_BURST_NS (100 * NS_PER_MS)
#define COUNT_INTERVAL_NS (10 * NS_PER_MS)

void short_threads_clear(ShortThreads *state) {
    g_clear_pointer(&state->burst, g_array_unref);
    for (size_t i = 0; i < MAX_PINNED_THREADS; i++)
        if (state->pinned_tids[i])
            close(state->pinned_fds[i]);
}

/*
 * At a switch between threads with the same inherited events, the kernel swaps those events to save time. The
 * spawner's unfinished period then dies with the short thread, and its own time goes unsampled too. One event
 * that is not inherited makes the two sets differ.
 */
static void pin_events(ShortThreads *state, pid_t tid) {
    for (size_t i = 0; i < MAX_PINNED_THREADS; i++)
        if (state->pinned_tids[i] == tid)
            return;
    int fd = perf_open(perf_attributes(), tid, -1, 0);
    if (fd < 0)
        return;
    size_t slot = state->n_pinned++ % MAX_PINNED_THREADS;
    if (state->pinned_tids[slot])
        close(state->pinned_fds[slot]);
    state->pinned_tids[slot] = tid;
    state->pinned_fds[slot] = fd;
}

void short_threads_note_end(ShortThreads *state, Origin *origin, int64_t life_ns, pid_t spawner) {
    origin->ended_ns += CLAMP(life_ns, 0, state->events->period_ns * (int64_t)state->events->n_buffers);
    origin->n_ended++;
    state->spawner = spawner;
}

bool short_threads_take_sample(ShortThreads *state, pid_t tid) {
    if (tid == state->burst_tid || state->debt_ns < state->events->period_ns)
        return false;
    state->debt_ns -= state->events->period_ns;
    return true;
}

/*
 * The count also holds the unfinished periods of threads that live on, and samples that were lost. So a new
 * debt is limited to what the ended threads can have left: their lifetimes, and one period on each CPU.
 */
static void count_debt(ShortThreads *state) {
    for (guint i = 0; i < state->events->origins->len; i++) {
        Origin *origin = state->events->origins->pdata[i];
        if (origin->n_ended == 0)
            continue;
        int64_t missing_ns = origin_read(origin).cpu_ns - origin->accounted_ns;
        int64_t debt_ns = CLAMP(missing_ns, 0, origin->ended_ns);
        state->debt_ns += debt_ns;
        state->mean_ns = debt_ns / origin->n_ended ?: state->mean_ns;
        origin->accounted_ns += debt_ns;
        origin->ended_ns = origin->n_ended = 0;
    }
}

/* The period varies, or every burst would look at the same moments in the life of each thread. */
static void begin_burst(ShortThreads *state, int64_t now_ns) {
    int64_t period_ns = MIN(state->mean_ns, state->events->period_ns) / 3;
    period_ns = (int64_t)((double)MAX(period_ns, 2 * MIN_BURST_PERIOD_NS) * g_random_double_range(0.5, 1.5));
    state->burst_tid = state->spawner;
    state->burst_end_ns = now_ns + MAX_BURST_NS;
    state->burst = sample_events_open_extra(state->events, state->spawner, period_ns);
    state->spawner = 0;
}

int64_t short_threads_update(ShortThreads *state, int64_t now_ns, bool must_settle) {
    int64_t period_ns = state->events->period_ns;
    if (state->burst && (state->debt_ns < period_ns || now_ns > state->burst_end_ns))
        g_clear_pointer(&state->burst, g_array_unref);
    if (must_settle || now_ns - state->counted_at_ns >= COUNT_INTERVAL_NS) {
        count_debt(state);
        if (state->spawner)
            pin_events(state, state->spawner);
        state->counted_at_ns = now_ns;
    }
    int64_t unpaid_ns = 0;
    if (must_settle || state->debt_ns > MAX_PERIODS_OWED * period_ns)
        unpaid_ns = state->debt_ns / period_ns * period_ns;
    state->debt_ns -= unpaid_ns;
    if (!state->burst && state->spawner && state->debt_ns >= PERIODS_FOR_BURST * period_ns)
        begin_burst(state, now_ns);
    return unpaid_ns;
}
