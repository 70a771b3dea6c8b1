/* Restores a session with --keep from the store that the last daemon left. */
#pragma once

#include "daemon/session/session.h"

/*
 * Opens the session on its tables and its store, or writes its file if it is not to go on. `ret_end_ns` gets
 * the time of the last event that the store holds.
 */
bool flight_resume(Session *session, bool goes_on, int64_t *ret_end_ns, GError **error);
/* Saves what a recorder that could not write its file left in memory, or says that it is lost. */
void flight_resume_stopped(Session *session);
