/* The process's tasks, by id. Finding, adding and removing one takes no lock, except to map more room. */
#pragma once

#include "ipc/records.h"
#include "libclient/state.h"

#pragma GCC visibility push(hidden)

#define TASK_INLINE_FRAMES 11

/* Only the thread that runs a task changes it. The program's own scheduler orders one run after another. */
typedef struct Task {
    uint64_t id;
    _Atomic uint64_t *key;  /* its slot in the table */
    struct Task *outer;     /* the task that ran on the thread before this one was entered */
    RingFrame *more_frames; /* holds all the frames when they do not fit inline; later tasks inherit it */
    RingContext context;
    uint32_t site;
    _Atomic uint32_t running_in; /* the fork generation plus 1 while it runs, and otherwise 0 */
    uint32_t stack_epoch;        /* of the frames, or of the current run */
    uint16_t n_frames;           /* while it runs: the depth of its marker, or 0 if it has none */
    _Atomic bool ends_on_leave;
    uint8_t n_refused_outside; /* see this_thread.n_refused_enters */
    RingFrame frames[TASK_INLINE_FRAMES];
} Task;

Task *task_find(uint64_t id);
/* Returns a blank task for an id that has none, or NULL. A full table evicts a suspended task, and says so.
 */
Task *task_add(uint64_t id, bool *ret_evicted);
void task_remove(Task *task);
/* Returns where to keep `n` frames of the task, or NULL if there is no memory for them. */
RingFrame *task_frames(Task *task, size_t n);

#pragma GCC visibility pop
