/* Finds a client's rings, and keeps up with the names and ends of their threads. */
#pragma once

#include "daemon/client/client.h"

Fault rings_discover(Client *client);
/* Tells the subscribers of a new name or an exit that the ring's header shows. */
void ring_check_thread(Ring *ring);
/* `tasks` is what procfs_tasks() returned. */
void rings_apply_task_names(Client *client, const GArray *tasks);
/* Sets the name of the ring's present thread. The name need not be terminated. */
void ring_set_name(Ring *ring, const void *name);
/* Takes the name that the program gave the thread. It lasts, and leaves the process's name as it is. */
void ring_set_given_name(Ring *ring, const char *name);
