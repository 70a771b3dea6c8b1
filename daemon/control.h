/* The requests of the control protocol. */
#pragma once

#include "daemon/server.h"

/* Checks the caller's rights, and answers the call now or later. */
void control_handle(Call *call);

/* A handler that returns true will answer the call itself. One that names a session finds it in the call. */
typedef bool RequestHandler(Call *call, GError **error);

RequestHandler handle_info, handle_processes, handle_list, handle_status; /* control_status.c */
RequestHandler handle_start;                                              /* control_start.c */
RequestHandler handle_open, handle_export;                                /* control_export.c */

/* Answers with the status of the call's session. */
void call_reply_with_status(Call *call);
/* Splits NAME or USER:NAME, where USER is a number by now, and checks that the caller may name that user. */
bool call_parse_session_name(const Call *call, uid_t *ret_owner, const char **ret_name, GError **error);
