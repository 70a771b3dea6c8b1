/* A daemon that serves this tracedctl alone.
 * If tracedctl is killed, the daemon finishes its files and exits. */
#pragma once

#include "daemon/lib/base/error.h"

typedef struct PrivateDaemon PrivateDaemon;

/* Sets TRACED_SOCKET in this process, so that every later connection and child goes to it. */
PrivateDaemon *private_daemon_start(GError **error);
/* Waits for the daemon to exit, and kills it after the timeout. */
void private_daemon_free(PrivateDaemon *daemon);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PrivateDaemon, private_daemon_free)

GPid private_daemon_pid(const PrivateDaemon *daemon);
