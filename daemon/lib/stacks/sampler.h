/*
 * The sampler is the process that stands between the kernel's samples and the daemon. The daemon must neither
 * see stack memory nor parse a target's files, so the sampler does both, and sends it only named frames:
 *
 *   sample_events -> tracker -> process_stacks -> batch_writer -> socket -> the daemon's
 * lib/perf/stack_batches perf records     mappings   unwinding         naming
 *
 * The daemon writes a byte to the socket to ask for all samples up to now, and closes the socket to end the
 * sampler.
 */
#pragma once

#include "daemon/lib/stacks/sample_events.h"

/*
 * Runs the sampler in a child process, which keeps only the rights that reading the targets takes, and
 * outlives the caller if need be. The caller must have one thread, and may free the events afterwards.
 * Returns the daemon's end of the socket, or -1.
 */
int sampler_spawn(SampleEvents *events, pid_t *ret_pid, GError **error);
