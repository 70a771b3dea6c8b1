/*
 * The flight recorder is the sink for --keep and --trigger. It holds the session's recent chunks in a store,
 * shows them to the triggers, and takes a snapshot of the store when one fires or somebody asks.
 *
 * With --keep, the store is the session's storage, and becomes its file when it stops. A session with
 * triggers alone has a file sink as well.
 */
#pragma once

#include "daemon/sink/flight/finalize.h"
#include "daemon/sink/flight/pending_snapshot.h"
#include "daemon/sink/flight/window_writer.h"

typedef struct Flight Flight;

/* Adds a recorder to the session. `store` is NULL, or the last daemon's. Takes it and the target's
 * descriptor. */
bool flight_open(Session *session, SnapshotSets *sets, FlightTarget target, Store *store, GError **error);
/* Returns the session's recorder, or NULL. */
Flight *flight_of(Session *session);

/* Takes up the rules that the session has now.
 * Call after session_sync(), so that they see no earlier event. */
void flight_update_rules(Flight *flight);
bool flight_snapshot(Flight *flight, const char *reason, int64_t before_ns, SnapshotCallback *done,
                     void *context, GError **error);
/* Returns a closed window on all that the session holds in memory, or NULL if its storage is a file. */
SnapshotWindow *flight_window(Session *session);
/* Calls back once the session's snapshots that are due within a second have been written. */
void flight_wait_pending(Session *session, Callback *done, void *context);
