/* Opens whatever a user offers as a trace. */
#pragma once

#include "daemon/lib/capture/capture.h"

/*
 * Takes ownership of the descriptor, and tells the format by its content. A pipe, gzip or another tool's
 * format is turned into a temporary .traced file. `label` is how messages name the source.
 */
Capture *import_open(int fd, const char *label, GError **error);
/* Returns text, to be freed, such as "a .traced file or Chrome JSON". */
char *import_list_formats(void);
