/* The handlers of requests, by the file that defines them. */
#pragma once

#include "daemon/control/request.h"

/* A handler that returns true answers the request itself, now or later. */
typedef bool RequestHandler(Request *request, GError **error);

/* status.c */
RequestHandler handle_info, handle_processes, handle_list, handle_status;
/* These three take a Request that has a session. The first answers with the session's status. */
Callback request_reply_with_status;
/* The same after the disk worker's jobs, so that a caller cannot queue saves faster than they are done. */
Callback request_reply_when_saved;
/* The same with a checkpoint after those jobs. */
Callback request_checkpoint_when_saved;

/* start.c */
RequestHandler handle_start;
/* session_verbs.c */
RequestHandler handle_stop, handle_wait, handle_pause_or_resume, handle_clear, handle_delete, handle_follow,
    handle_exited;
/* export.c */
RequestHandler handle_open, handle_export;
/* flight.c */
RequestHandler handle_snapshot, handle_snapshots, handle_triggers, handle_delete_with_snapshots;
/* Calls back once the snapshots of what has happened by now are written,
 * but for those with a long --after. */
void request_wait_for_snapshots(Request *request, Callback *done, void *context);
/* kernel.c */
RequestHandler handle_kernel;
/* ticks.c */
RequestHandler handle_ticks;
