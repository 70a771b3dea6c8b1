/*
 * The main lock lets several threads drain rings at once.
 *
 * The daemon's objects belong to the main thread. While rings are drained in parallel, the main thread and
 * its helpers do nothing else, and each owns only the ring that it has claimed. Whichever of them holds the
 * main lock counts as the main thread, and may use anything. So the rare paths of a drain, such as a new site
 * or a full chunk, take the lock and then call ordinary code. At all other times the lock does nothing.
 */
#pragma once

#include <glib.h>
#include <pthread.h>
#include <stdbool.h>

/* Holds the lock until the end of the enclosing block. A thread may take the lock while it holds it. */
#define MAIN_LOCK_GUARD                                                                                      \
    G_GNUC_UNUSED __attribute__((cleanup(main_lock_release))) bool guard = main_lock_take()
bool main_lock_take(void);
void main_lock_release(const bool *guard);

/* Says whether the calling thread is one of several that are draining. Only fork_join.c sets this. */
void main_lock_set_parallel(bool is_parallel);
bool main_lock_is_parallel(void);
/* Aborts unless the caller is `main_thread` and runs alone, or holds the lock. */
void main_lock_assert(pthread_t main_thread);
