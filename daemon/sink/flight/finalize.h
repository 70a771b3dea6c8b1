/*
 * What becomes of a store when its flight recorder closes. A session with --keep that stops gets a file with
 * what the store holds (unsaved_store.h if that fails). One that is still running at shutdown passes its
 * store on to the next daemon (store_memory.h).
 */
#pragma once

#include "daemon/sink/flight/store_memory.h"

/* Where the contents of a store with --keep go. With neither a path nor a descriptor, they go nowhere. */
typedef struct FlightTarget {
    const char *path; /* it must last as long as the session */
    int fd;           /* of a file that tracedctl passed, or -1 */
    bool outlives_daemon;
} FlightTarget;

/* Takes ownership of the store, the charge and the target's descriptor. `done` may be NULL. */
void store_finalize(Session *session, Store *store, Charge charge, FlightTarget target, SinkEnd end,
                    SinkCallback *done, void *context);
