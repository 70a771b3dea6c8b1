/*
 * Follows the waits of the tracked threads.
 *
 * With BPF, each wait arrives as a whole when it ends. Without, perf reports only the context switches, and
 * the sampler looks every few milliseconds at the threads that are blocked. Either way, a wait that is still
 * going on is stated whenever the daemon asks, from where the last statement ended. So each snapshot holds a
 * piece of it.
 */
#pragma once

#include "daemon/lib/stacks/tracked.h"

/* Notes the state of a thread that was there before the recording. */
void waits_begin_thread(TrackedThread *thread, const ProcessStat *stat, int64_t now_ns);
void waits_take_record(Tracker *tracker, const RecordHeader *record);
void waits_take_switch(TrackedThread *thread, const PerfRecord *record);
/* Perf has lost records, so the state of every thread is unknown since its last event. */
void waits_forget_states(Tracker *tracker);
/* Call this after each pass over the buffers. With `must_settle` it states the waits that go on. */
void waits_update(Tracker *tracker, int64_t now_ns, bool must_settle);
