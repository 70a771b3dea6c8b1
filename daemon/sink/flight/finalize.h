/*
 * What becomes of a store when its flight recorder closes, and how it reaches the next daemon.
 *
 * A session with --keep that stops gets a file with what the store holds. One that is still running at
 * shutdown passes its store on: through systemd's descriptor store, which works however the daemon ends, or
 * else as an image that an orderly shutdown leaves in the state folder.
 */
#pragma once

#include "daemon/session/session.h"
#include "daemon/sink/flight/store.h"

/* Where the contents of a store with --keep go. With neither a path nor a descriptor, they go nowhere. */
typedef struct FlightTarget {
    const char *path; /* it must last as long as the session */
    int fd;           /* of a file that tracedctl passed, or -1 */
    bool outlives_daemon;
} FlightTarget;

/* Takes ownership of the store, the charge and the target's descriptor. `done` may be NULL. */
void store_finalize(Session *session, Store *store, Charge charge, FlightTarget target, SinkEnd end,
                    SinkCallback *done, void *context);

/* Puts the store's memory in the descriptor store. */
void store_memory_keep(const Session *session, Store *store);
void store_memory_forget(const Session *session);
/* Returns the memory that the last daemon left for the session with this path, or -1. */
int store_memory_recover(const Session *session, const char *path);
/* Call after the sessions have been restored. */
void store_memory_drop_unclaimed(void);
