/*
 * Names the frames that sessions and snapshots of format 1.0 left unnamed. The daemon then stored a frame in
 * a file that was loaded after the start as a site with "INODE OFFSET" for its detail.
 */
#pragma once

#include "daemon/lib/capture/capture.h"

/* Names such frames in memory, as far as their files are still there and unchanged. */
void old_frames_name(Capture *capture);
