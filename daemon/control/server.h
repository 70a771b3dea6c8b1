/*
 * The daemon's socket. A connection's first packet shows whether it is a traced process, which sends one
 * hello and is hung up on, or a controller, which sends requests.
 */
#pragma once

#include "daemon/manager/manager.h"

typedef struct Server Server;

/* With `passed_fd` at -1, it binds the socket that the settings name. */
Server *server_new(Manager *manager, int passed_fd, GError **error);
/* Takes the hellos that have been sent, and hangs up on everyone. */
void server_free(Server *server);
