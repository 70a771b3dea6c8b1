/*
 * Finds the wait in which each thread stays while it has nothing to do.
 *
 * A place is a system call and the stack that made it. A server's loop comes back to its idle place for every
 * piece of work, and that place is nearer to the thread's root than any wait inside the work. So the idle
 * place is the shallowest of the places at which the thread often waits.
 */
#pragma once

#include "daemon/lib/spans/span.h"

typedef struct IdleWaits IdleWaits;

IdleWaits *idle_waits_new(const Tables *tables);
void idle_waits_free(IdleWaits *idle);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(IdleWaits, idle_waits_free)

/* Learns from one wait. The answers below may change with each of them. */
void idle_waits_learn(IdleWaits *idle, const Moment *at, const ThreadWait *wait);
/*
 * Forgets all threads but those that share the most visited idle place, as the work of a background thread
 * cannot be compared with a request. Returns the name of the place's system call, which may be "", or NULL
 * for no place.
 */
const char *idle_waits_keep_busiest(IdleWaits *idle);

bool idle_waits_has(const IdleWaits *idle, const Moment *at, const ThreadWait *wait);
