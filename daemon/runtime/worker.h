/* A thread that does, in order, the jobs that could stall the drain thread. */
#pragma once

#include <pthread.h>

#include "daemon/runtime/loop.h"

typedef struct Worker Worker;

/* `loop` may be NULL if no job has a `done`. */
Worker *worker_new(Loop *loop, const char *name);
/* Waits for the jobs that were submitted. */
void worker_free(Worker *worker);

/* Calls `run` on the worker, then `done` on the loop. Either may be NULL. */
void worker_submit(Worker *worker, Callback *run, Callback *done, void *context);

/* Starts a named thread with a small stack. Signals stay blocked in it, as main() left them. */
bool thread_start(pthread_t *ret, const char *name, void *(*run)(void *), void *context, GError **error);
