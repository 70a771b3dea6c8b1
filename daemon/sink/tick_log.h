/* The tick log is the sink for --log-ticks. It writes a session's slow and due ticks to the daemon's log. */
#pragma once

#include "daemon/session/session.h"

void tick_log_open(Session *session);
