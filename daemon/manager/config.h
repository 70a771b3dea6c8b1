/* Always-on sessions, one for each file of sessions.d. */
#pragma once

#include "daemon/daemon.h"

/*
 * Both start, restart and stop sessions to match the files, and then tell systemd that the daemon is ready.
 * A bad file is logged, and its session left as it is. The second reads them off the drain thread.
 */
void config_load(Daemon *daemon);
void config_reload(Daemon *daemon);
