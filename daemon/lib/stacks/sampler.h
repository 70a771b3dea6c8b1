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

#include "daemon/lib/config/session_spec.h"

typedef struct Sampler {
    pid_t pid;
    int socket; /* This is the daemon's end, and the third descriptor of a KERNEL request. */
} Sampler;

/*
 * Each opens the events with the caller's rights, and starts the sampler as a child. That keeps only the
 * rights which reading the targets takes, and outlives the caller if need be. The caller must have only one
 * thread.
 */
bool sampler_start(Sampler *ret, int64_t period_ns, const SessionSpec *selection, GError **error);
/* This one samples a child of ours from its next exec on. */
bool sampler_start_for_child(Sampler *ret, int64_t period_ns, pid_t child, GError **error);
