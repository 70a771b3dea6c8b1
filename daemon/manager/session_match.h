/* Which clients a session records. */
#pragma once

#include "daemon/client/client.h"
#include "daemon/session/session.h"

/* Subscribes the session to the client, if it has begun and may see the client,
 * and its settings select it. */
void session_consider(Session *session, Client *client, bool is_new_client);
bool session_may_see(const Session *session, uid_t uid);
/* Returns whether the session has recorded a process of a unit that matches the glob. */
bool session_holds_unit(Session *session, const char *glob);
