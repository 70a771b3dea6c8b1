/*
 * Accounts for the CPU time of threads that end before their next sample is due. The kernel starts each new
 * thread's period afresh, so a thread that runs for less than one period is never sampled.
 *
 * The events still count such time. What they counted beyond the samples is a debt. While there is a debt,
 * the thread that starts the short ones gets extra events with a shorter period for a moment, which the next
 * threads inherit. Each sample of that burst pays one period, so the mean rate stays what the user asked for.
 */
#pragma once

#include "daemon/lib/stacks/sample_events.h"

#define MAX_PINNED_THREADS 32

typedef struct ShortThreads {
    SampleEvents *events;
    int64_t debt_ns, mean_ns, counted_at_ns;
    pid_t spawner, burst_tid;
    GArray *burst; /* These are the descriptors of the extra events, or NULL. */
    int64_t burst_end_ns;
    pid_t pinned_tids[MAX_PINNED_THREADS]; /* Each has an event that is not inherited, or is 0. */
    int pinned_fds[MAX_PINNED_THREADS];
    unsigned n_pinned;
} ShortThreads;

void short_threads_clear(ShortThreads *state);
/* Notes that a thread of the origin has ended. `spawner` is a long-lived thread from which it descends. */
void short_threads_note_end(ShortThreads *state, Origin *origin, int64_t life_ns, pid_t spawner);
/* Returns whether a sample of the extra events counts. */
bool short_threads_take_sample(ShortThreads *state, pid_t tid);
/*
 * Call this after the buffers have been read. Returns time that bursts have failed to pay for, which the
 * caller must record without a stack. With `must_settle` that is the whole debt.
 */
int64_t short_threads_update(ShortThreads *state, int64_t now_ns, bool must_settle);
