/* Where `record` has its snapshots written: beside its output, as PREFIX@N.traced. */
#pragma once

#include <stdint.h>

#include "daemon/lib/base/error.h"

/* Returns the output's path without its extensions. */
char *snapshot_prefix(const char *output_path);
/* Also finds the highest N there, so that an earlier run's snapshots stay. */
int open_snapshot_folder(const char *prefix, uint64_t *ret_last_number, GError **error);
