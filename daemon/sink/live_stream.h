/*
 * A live stream sends a session's tables and chunks down a pipe as they come, as LiveItems of
 * proto/control.proto. A reader that falls behind loses chunks, and costs the session nothing.
 */
#pragma once

#include "daemon/session/session.h"

/* Takes ownership of the descriptor, which `sender` passed and is charged for. */
bool live_stream_open(Session *session, uid_t sender, int fd, GError **error);
/* At shutdown, cuts off the readers that are still being sent the end of a session. */
void live_streams_cut_off(void);
