/*
 * Waiting for the daemon, but never for ever.
 *
 * An honest wait can be long: for a session's end, the next snapshot or a large export. So silence alone
 * proves nothing. After half the timeout, tracedctl sends a trivial request on a second connection. A daemon
 * that runs answers that at once, whatever else it is doing; one that stays silent for the other half is
 * stopped or stuck.
 */
#pragma once

#include <poll.h>

#include "daemon/lib/base/units.h"

/* Work that ends by itself, such as syncing a file, may take this many timeouts. */
#define TIMEOUTS_FOR_WORK 20

/* Gives $TRACED_TIMEOUT, or the default. */
bool wait_timeout(int *ret_ms, GError **error);
/* Returns a connected socket, or a negative error number: -ETIMEDOUT if the daemon takes no connections. */
int wait_connect(int timeout_ms);
/* Polls until a descriptor is ready. Fails if the daemon is stuck or, unless `is_open_ended`, too slow. */
bool wait_for_daemon(struct pollfd *fds, size_t n_fds, bool is_open_ended, GError **error);
