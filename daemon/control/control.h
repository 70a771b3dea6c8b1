/* The requests of the control protocol. */
#pragma once

#include "daemon/control/server.h"
#include "daemon/sink/flight/snapshot_set.h"

/* Checks the caller's rights, and answers the call now or later. */
void control_handle(Call *call);

/* A handler that returns true will answer the call itself. One that names a session finds it in the call. */
typedef bool RequestHandler(Call *call, GError **error);

RequestHandler handle_info, handle_processes, handle_list, handle_status; /* control_status.c */
RequestHandler handle_start;                                              /* control_start.c */
RequestHandler handle_open, handle_export;                                /* control_export.c */
RequestHandler handle_snapshot, handle_snapshots, handle_triggers,
    handle_delete_with_snapshots; /* control_flight.c */

/* Answers with the status of the call's session. */
void call_reply_with_status(Call *call);
/* The same after the disk worker's jobs, so that a caller cannot queue them faster than they are done. */
void call_reply_when_saved(Call *call);
void call_drain_and_reply_when_saved(Call *call);
/* Splits NAME or USER:NAME, where USER is a number by now, and checks that the caller may name that user. */
bool call_parse_session_name(const Call *call, uid_t *ret_owner, const char **ret_name, GError **error);
bool call_find_session(Call *call, GError **error);
/* That of NAME or NAME@N. Gives the call the session too, unless that was deleted. */
Album *call_find_album(Call *call, GError **error);
/* Calls back once the snapshots of what has happened by now are written, but for those with a long --after.
 */
void call_settle(Call *call, Callback *then, void *context);
/* Answers those who wait for one. */
void announce_snapshot(Album *album, const Snapshot *snapshot);
