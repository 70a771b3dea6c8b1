/* Chrome JSON as a source of chunks. */
#pragma once

#include "daemon/lib/base/error.h"

/*
 * Reads plain or gzipped JSON from `input_fd` and writes a finished .traced file to `output_fd`.
 * What was repaired or skipped is stored in it as warning notices.
 */
bool import_json(int input_fd, const char *label, int output_fd, GError **error);
