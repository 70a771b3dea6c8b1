/*
 * Asks systemd how a service's main process ended. Older kernels tell a pidfd nothing once the process has
 * been reaped.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <systemd/sd-bus.h>

/* Gives a status as from wait(). It may block for a moment. With no `bus` it connects to the system's. */
bool unit_wait_status(sd_bus *bus, const char *unit, pid_t pid, int *ret);
