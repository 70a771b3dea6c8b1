/* Always-on sessions, one for each file of sessions.d. */
#pragma once

#include "daemon/manager/manager.h"

/*
 * Both functions start, restart and stop sessions to match the files, and then tell systemd that the daemon
 * is ready. A bad file is logged and listed in Manager.config_errors, and its session is left as it is. A
 * reload reads the files on a worker.
 */
void config_load(Manager *manager);
void config_reload(Manager *manager);
