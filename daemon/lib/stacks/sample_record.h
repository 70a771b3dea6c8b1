/* The perf records that carry a thread's registers and stack: how to ask for them, and how to read them. */
#pragma once

#include "daemon/lib/perf/perf_buffer.h"
#include "daemon/lib/symbols/unwind.h"

/* Makes any event's samples carry the kernel's frames, the user registers and so many bytes of the user
 * stack. */
void sample_record_request(struct perf_event_attr *attributes, uint32_t stack_size);
/* Starts `ret_stack` with the kernel's frames, and points `ret_copy` into the record. Returns false if it is
 * cut off. */
bool sample_record_read(const PerfRecord *record, ThreadCopy *ret_copy, RawStack *ret_stack);

/* A buffer of our own events.
 * Unlike the daemon, we can trust its records, and so read them where they lie. */
typedef struct SampleBuffer {
    PerfBuffer ring;
    bool was_full; /* The kernel may have lost records since this was last cleared. */
    uint64_t wrapped[(UINT16_MAX + 1) / sizeof(uint64_t)];
} SampleBuffer;

/* Puts the oldest record into ring.next, if perf_buffer_refresh() saw one. */
bool sample_buffer_peek(SampleBuffer *buffer);
/* Gives that record's space back to the kernel. */
void sample_buffer_pop(SampleBuffer *buffer);
