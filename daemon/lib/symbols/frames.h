/* Names for sampled frames. The daemon reads no ELF, so it is sent each file's functions. */
#pragma once

#include "daemon/lib/capture/capture.h"
#include "daemon/lib/symbols/binary.h"
#include "proto/kernel.pb-c.h"

void frames_add_file(Pb__KernelPlan *plan, const Binary *binary);
void frames_add_mappings(Pb__TargetProcess *target);
/* Names the frames of a finished capture that lie in files which were loaded while it was recorded. */
bool frames_name_late_files(int capture_fd, GError **error);
/* The same for one that is being read, as far as its files are still there. */
void frames_name_in_memory(Capture *capture);
