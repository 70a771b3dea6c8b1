/*
 * Follows the sampled processes through their perf records, and turns each sample into a raw stack for the
 * batch writer. Records must come in the order of time, so that each sample meets the mappings that its
 * process had then. All times are on the kernel's clock, which no time namespace shifts.
 */
#pragma once

#include "daemon/lib/stacks/tracked.h"

/* Starts with the threads on which the events were opened. */
Tracker *tracker_new(SampleEvents *events, BatchWriter *writer, int64_t now_ns);
void tracker_free(Tracker *tracker);

void tracker_take(Tracker *tracker, const PerfRecord *record);
/* Call this after each pass over the buffers. With `must_settle` it also adds all that it would otherwise
 * hold back. */
void tracker_update(Tracker *tracker, int64_t now_ns, bool must_settle);

typedef enum Urgency {
    URGENCY_NONE,
    URGENCY_SOON,    /* A burst is on, or threads or programs are starting that may soon be gone. */
    URGENCY_AT_ONCE, /* Python's frames must be read from outside, right after each sample. */
} Urgency;

Urgency tracker_urgency(const Tracker *tracker, int64_t now_ns);
