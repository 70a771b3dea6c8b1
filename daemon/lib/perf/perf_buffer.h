/*
 * One CPU's ring of perf records. Whoever passed the descriptor chose the records' layout, and can write
 * the ring's first page. So the ring's size is kept privately, and a record is copied before it is looked
 * at.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "daemon/lib/base/error.h"

#define PERF_MAX_RECORD_WORDS 1024 /* a longer record is passed by */
#define PERF_MAX_ARGUMENTS 8

typedef struct PerfRecord {
    uint32_t type, misc;
    uint32_t pid, tid;
    int64_t ns;
    uint64_t event_id;
    const uint64_t *words; /* what it has besides the fields above; a zero byte follows them */
    size_t n_words;
} PerfRecord;

typedef struct PerfBuffer {
    struct perf_event_mmap_page *page;
    const uint8_t *data;
    uint64_t size, head, tail, released;
    int64_t
        clock_offset_ns; /* The kernel's times lack what our time namespace adds, so this is added to each. */
    PerfRecord next;     /* after perf_buffer_peek() */
    uint64_t next_size;

    bool was_full; /* and its losses since then are not counted yet */
    uint64_t n_lost_reported, n_lost_counted;
    uint32_t last_tid;
    int64_t last_ns;
    uint64_t copy[PERF_MAX_RECORD_WORDS];
} PerfBuffer;

bool perf_buffer_map(PerfBuffer *buffer, int fd, uint64_t size, GError **error);
void perf_buffer_unmap(PerfBuffer *buffer);

/* Notes how far the kernel has written. Returns the bytes that wait. */
uint64_t perf_buffer_refresh(PerfBuffer *buffer);
/* Reads the oldest record into `next`, if there is one. */
bool perf_buffer_peek(PerfBuffer *buffer);
void perf_buffer_pop(PerfBuffer *buffer);
/* Gives the space of the popped records back to the kernel. */
void perf_buffer_release(PerfBuffer *buffer);
