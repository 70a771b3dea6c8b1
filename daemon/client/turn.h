/*
 * A turn is one reading of one ring by one thread. A client decides what its rings hold, so a turn ends after
 * a slice of time, and the CPU time of all the turns that read one backlog is bounded. The state is the
 * calling thread's own.
 */
#pragma once

#include "daemon/client/subscriber.h"

/* Call before a run of turns.
 * Reading the thread's CPU clock is a system call, which short turns then skip. */
void turn_prepare(void);
/* `used_ns` is the CPU time that the client's backlog has taken so far. */
void turn_begin(int64_t used_ns);
/* Call after each block, and after a record that may have cost far more than its size. */
Fault turn_check_cost(void);
/* Returns whether the last check found the slice used up. */
bool turn_is_over(void);
/* Returns the CPU time that the turn took. */
int64_t turn_end(void);
/* Returns a fault if a backlog that has taken this much CPU time is too costly. */
Fault turn_fault_for_cost(int64_t used_ns);
