/* Turns whatever a user offers as a trace into a .traced file that can be read at any offset. */
#pragma once

#include <stdint.h>

#include "daemon/lib/base/error.h"

/* `fd` may be replaced by a temporary file, and then the old one is closed. Gives the size of the result. */
bool input_prepare(int *fd, const char *label, uint64_t *ret_size, GError **error);
