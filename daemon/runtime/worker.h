/* A worker is a thread that does, in order, the jobs that could stall the main thread. */
#pragma once

#include <pthread.h>

#include "daemon/runtime/loop.h"

typedef struct Worker Worker;

Worker *worker_new(Loop *loop, const char *name, GError **error);
/* Waits for the jobs that were submitted. */
void worker_free(Worker *worker);
Loop *worker_loop(const Worker *worker);
pthread_t worker_thread(const Worker *worker);

/* Calls `run` on the worker, and then `done`, which may be NULL, on the loop. */
void worker_submit(Worker *worker, Callback *run, Callback *done, void *context);
/* Calls `done` on the loop after every job that was submitted before now, and after each job's own `done`. */
void worker_after(Worker *worker, Callback *done, void *context);

/* Starts a named thread with a small stack. Signals stay blocked in it, as main() left them. */
bool thread_start(pthread_t *ret, const char *name, void *(*run)(void *), void *context, GError **error);
