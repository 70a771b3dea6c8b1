/*
 * A priority queue of events. The earliest comes out first, and ties come out in the order in which they went
 * in. Events arrive in long sorted runs, a chunk's worth at a time, so the heap holds runs and not events.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct Held {
    int64_t ns;
    uint32_t thread, site;
    uint8_t kind;
    bool time_unknown, is_real;
    union {
        uint64_t id;
        int64_t integer; /* also the end of a gap */
    };
    union {
        struct ProcessCounter *counter;
        struct ArgList *args;
        void *object; /* a task, a run or an event */
    };
} Held;

/* A zeroed queue is empty, and an empty queue holds no memory. */
typedef struct HeldQueue {
    struct HeldRun **heap, *newest;
    size_t n_runs, capacity;
    size_t length;
    uint64_t n_runs_made;
} HeldQueue;

/* Returns the place for an event at `ns`, for the caller to fill in. */
Held *held_queue_push(HeldQueue *queue, int64_t ns);
/* Takes the earliest event if it is before `ns`. */
bool held_queue_pop_before(HeldQueue *queue, int64_t ns, Held *ret);
