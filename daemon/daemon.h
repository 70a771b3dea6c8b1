/* Makes the parts of the daemon, connects them, and takes them down again in the right order. */
#pragma once

#include "daemon/manager/manager.h"

typedef struct Daemon Daemon;

/* Restores what the last daemon left, and starts the configured sessions. The caller then turns the loop. */
Daemon *daemon_open(const DaemonSettings *settings, GError **error);
/* Reads everything for the last time, finishes every file, and frees the daemon. */
bool daemon_close(Daemon *daemon, GError **error);
Manager *daemon_manager(const Daemon *daemon);
