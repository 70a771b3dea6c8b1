/* The tracks of a timeline. Each is made and declared at its first use, and numbered in that order. */
#pragma once

#include "daemon/lib/export/timeline/timeline.h"

typedef struct Tracks Tracks;

Tracks *tracks_new(Timeline *timeline);
void tracks_free(Tracks *tracks);

Track *tracks_thread(Tracks *tracks, uint32_t thread);
/* NULL if it has not been used. */
Track *tracks_find_thread(const Tracks *tracks, uint32_t thread);
Track *tracks_counter(Tracks *tracks, uint32_t process, uint32_t site);
/* A thread of an invented process, for what concerns the whole capture. */
Track *tracks_capture(Tracks *tracks);

/*
 * A lane of this name that is free from `ns` on, of a thread or (for async spans) of a process. The name must
 * outlive the tracks, and its address tells the lanes apart.
 */
Track *tracks_take_lane(Tracks *tracks, Track *parent, const char *name, int64_t ns);
void tracks_return_lane(Track *lane, int64_t free_ns);
