/* The words that a viewer shows about a capture, its processes and its tracks. */
#pragma once

#include "daemon/lib/export/timeline/timeline.h"

/* Returns keys (char *), each followed by its value. No key repeats. */
GPtrArray *timeline_metadata(const Export *export);
/* Returns phrases (char *) about the process of a track. */
GPtrArray *timeline_process_labels(const TimelineTrack *track);
/* A lane's title includes its thread's, since viewers list the lanes of all threads side by side. */
char *timeline_track_title(const TimelineTrack *track);
