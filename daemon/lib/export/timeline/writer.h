/* Runs the passes that lay a capture out on a timeline. timeline.h has the model. */
#pragma once

#include "daemon/lib/export/timeline/timeline.h"

/* Finds the time to count from, so that no entry's time is negative or above `limit_ns`. It prefers 0. */
bool timeline_find_origin(Export *export, int64_t limit_ns, int64_t *ret_ns, GError **error);
bool timeline_write(Timeline *timeline, GError **error);
