/* Gives back the pages that a burst made a ring touch, one extent at a time,
 * while its writer may be running. */
#pragma once

#include "daemon/client/client.h"

/* Trims those of the client's rings that have been calm since the last call, and all of a parked client's. */
void trim_client(Client *client);
