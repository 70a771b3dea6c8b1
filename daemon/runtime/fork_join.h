/* A pool of helper threads that run one function together with the main thread. main_lock.h has the rules. */
#pragma once

#include "daemon/runtime/loop.h"

#define FORK_JOIN_MAX_THREADS 16

typedef struct ForkJoin ForkJoin;

/* A helper's thread starts when it is first needed. */
ForkJoin *fork_join_new(void);
void fork_join_free(ForkJoin *pool);
/* Returns how many threads can run at once, the caller among them. */
unsigned fork_join_max_threads(void);
/*
 * Calls `work` on the caller and on up to `n_threads - 1` helpers, and returns when all those calls have. A
 * helper that wakes only after the caller's call has returned does not take part.
 */
void fork_join_run(ForkJoin *pool, unsigned n_threads, Callback *work, void *context);
