/* Dispatches the requests of the control protocol.
 * To add one, write its handler and add a row in control.c. */
#pragma once

#include "daemon/control/request.h"

/* Checks the caller's rights, and answers the request now or later. */
void control_handle(Request *request);
