/* Chooses a session's sinks from its settings. This is the place to add a sink that an option asks for. */
#pragma once

#include "daemon/sink/flight/flight.h"

/* Each of these gives a session whose channel is open its storage, and then its other sinks. */
bool outputs_open_in_state_folder(Session *session, GError **error);
/* These two take ownership of the descriptor. With a pipe, nothing is stored but what --keep holds. */
bool outputs_open_passed_file(Session *session, int fd, GError **error);
bool outputs_open_passed_pipe(Session *session, uid_t sender, int fd, GError **error);
/* `store` is what the last daemon left of a session with --keep, or NULL. Takes ownership of it. */
bool outputs_open_kept(Session *session, Store *store, GError **error);

/* Adds the sinks other than the storage. */
bool outputs_open_others(Session *session, GError **error);
/* Makes the session follow the trigger rules that it has now. */
bool outputs_update_triggers(Session *session, GError **error);
