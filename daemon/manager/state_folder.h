/* Restores the sessions that the last daemon left in the state folder. */
#pragma once

#include "daemon/manager/manager.h"

/* Creates the folder, locks it against a second daemon, and lists its sessions and snapshots. */
bool state_folder_load(Manager *manager, GError **error);
