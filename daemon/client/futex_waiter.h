/*
 * A futex waiter is a thread that only sleeps, on behalf of up to 127 clients. It owns their gates as
 * robust futexes, so the kernel tells even an idle client when the daemon dies. It also waits on the wake-
 * up futexes of parked clients, so an idle daemon has no reason to poll.
 */
#pragma once

#include "daemon/runtime/loop.h"
#include "ipc/arena.h"

typedef struct FutexWaiters FutexWaiters;
typedef struct ControlMapping ControlMapping;

/* `on_wakeup` runs on the loop when any client has asked for a wake-up. */
FutexWaiters *futex_waiters_new(Loop *loop, Callback *on_wakeup, void *context);
void futex_waiters_free(FutexWaiters *waiters);
/* Returns false before Linux 5.16, where clients must be polled instead of parked. */
bool futex_waiters_can_wake(const FutexWaiters *waiters);

/* Maps an arena's control page, and assigns it to a waiter. */
ControlMapping *control_mapping_new(FutexWaiters *waiters, int arena_fd, GError **error);
/* Takes the page away from its waiter. After that, any thread may unmap it. */
void control_mapping_abandon(ControlMapping *mapping);
void control_mapping_unmap(ControlMapping *mapping);

ControlPage *control_mapping_page(ControlMapping *mapping);
/* Returns the value that the gate must hold for the kernel to treat it as the daemon's. */
uint32_t control_mapping_owner(const ControlMapping *mapping);
void control_mapping_arm_wakeup(ControlMapping *mapping);
void control_mapping_disarm_wakeup(ControlMapping *mapping);
bool control_mapping_was_woken(ControlMapping *mapping);
