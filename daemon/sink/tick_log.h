/* --log-ticks: writes a session's slow and due ticks to the daemon's log. */
#pragma once

#include "daemon/daemon.h"

/* The session must have its tables, and the log be freed before they are. */
TickLog *tick_log_new(Session *session);
void tick_log_free(TickLog *log);
