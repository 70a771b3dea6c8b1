/*
 * What every part of the daemon runs on: the event loop, the workers, the quotas and the clock.
 *
 * The thread that turns the loop is the main thread. It owns every object of the daemon, unless the object's
 * header says otherwise, and it never blocks: whatever could block is a job for a worker.
 */
#pragma once

#include "daemon/runtime/main_lock.h"
#include "daemon/runtime/quota.h"
#include "daemon/runtime/timebase.h"
#include "daemon/runtime/worker.h"

/*
 * Runs a statement for each pointer in a GPtrArray, none of which may be NULL. The statement may `continue`
 * or `return`, but `break` does not end the loop.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FOR_EACH_IN(type, name, array)                                                                       \
    for (guint name##_at = 0; name##_at < (array)->len; name##_at++)                                         \
        for (type *name = (array)->pdata[name##_at]; name; name = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct Runtime {
    DaemonSettings settings;
    char *boot_id;
    Loop *loop;
    Quotas *quotas;
    /* There are several workers, so that a slow disk or service manager does not hold up a new process. */
    Worker *proc_worker, *disk_worker, *chore_worker, *snapshot_worker;
    unsigned n_holds;
    bool is_stopping;
    Timebase timebase;
} Runtime;

/* The calling thread becomes the main thread. The texts in `settings` stay the caller's. */
Runtime *runtime_new(const DaemonSettings *settings, GError **error);
/* Finishes the workers' jobs. Returns false if a charge was never refunded. */
bool runtime_free(Runtime *runtime);

/* An object that a shutdown must wait for takes a hold when it is made, and its destructor releases it. */
Runtime *runtime_hold(Runtime *runtime);
void runtime_release(Runtime *runtime);
/* Turns the loop until no hold is left. Returns false if that takes longer than `patience_ns`. */
bool runtime_wait_for_holds(Runtime *runtime, int64_t patience_ns);

/*
 * A countdown latch waits for any number of operations. Each operation takes a reference, and releases it
 * when it is done. After the last release the loop calls `done`, so `done` never runs inside its caller.
 */
typedef struct Latch Latch;
Latch *latch_new(Runtime *runtime, Callback *done, void *context);
Latch *latch_ref(Latch *latch);
/* This has the type of a Callback, so that an operation can take it as its own `done`. */
void latch_release(void *latch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Latch, latch_release)
