/* The spans of named tracks.
 * They nest in the order of the calls, and have the times that the program gave. */
#pragma once

#include "daemon/lib/spans/tasks/task_table.h"

/* Returns a copy that holds its own text. g_free() frees it. */
Event *named_track_copy_event(const Event *event);
/* Applies a begin or an end, or an argument, error or flow of the track's innermost span. */
void named_track_apply(TaskTable *table, uint32_t thread, int64_t called_ns, const Event *event);
