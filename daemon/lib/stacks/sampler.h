/*
 * The sampler is the process that stands between the kernel's samples and waits, and the daemon. The daemon
 * must neither see stack memory nor parse a target's files, so the sampler does both, and sends it only named
 * frames:
 *
 *   perf records (sample_events) and waits (waits/scheduler)
 *     -> threads and mappings (tracker) -> unwinding (process_stacks) -> naming (batch_writer)
 *     -> socket -> the daemon's lib/perf/stack_batches
 *
 * The daemon writes a byte to the socket to ask for all samples up to now, and closes the socket to end the
 * sampler.
 */
#pragma once

#include <linux/capability.h>

#include "daemon/lib/probes/kernel_events.h"

/* These let the sampler read the targets' memory, files and mappings, see the kernel's names, and start
 * bursts. */
#define SAMPLER_CAPABILITIES                                                                                 \
    (1ULL << CAP_SYS_PTRACE | 1ULL << CAP_DAC_READ_SEARCH | 1ULL << CAP_CHECKPOINT_RESTORE |                 \
     1ULL << CAP_SYSLOG | 1ULL << CAP_PERFMON | 1ULL << CAP_BPF)

typedef struct Sampler {
    pid_t pid;
    int socket; /* This is the daemon's end, and the third descriptor of a KERNEL request. */
} Sampler;

/*
 * Each opens the events with the caller's rights, and starts the sampler as a child. That keeps only the
 * rights which reading the targets takes, and outlives the caller if need be. The caller must have only one
 * thread.
 */
bool sampler_start(Sampler *ret, const KernelSpec *spec, const SessionSpec *selection, GError **error);
/* This one samples a child of ours from its next exec on. */
bool sampler_start_for_child(Sampler *ret, const KernelSpec *spec, pid_t child, GError **error);
