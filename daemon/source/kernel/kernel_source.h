/*
 * The kernel source gives a session probes, context switches and stack samples. The daemon has no right to
 * open these, so tracedctl or traced-privileged opens the perf descriptors and passes them with a plan
 * (proto/kernel.proto).
 *
 * The source reads its buffers from a timer of its own, a millisecond at a time, and merges their records by
 * time. Whoever passed a buffer can make its records as many and as costly as they like, so every read has a
 * budget of CPU time.
 */
#pragma once

#include "daemon/session/session.h"
#include "daemon/source/kernel/perf_events.h"

typedef struct KernelSource KernelSource;

KernelSource *kernel_source_new(Runtime *runtime, uid_t sender);
/* The caller opens these with perf_events_open(), on a worker. */
PerfEvents *kernel_source_events(KernelSource *source);
/* Charges the sender for the open events. */
bool kernel_source_charge(KernelSource *source, GError **error);
/* Adds the source to the session, which then owns it. */
void kernel_source_start(KernelSource *source, Session *session);
/* Frees a source that was not started. */
void kernel_source_discard(KernelSource *source);

unsigned session_count_kernel_sources(const Session *session);
/* Returns the processes that the sources follow. The caller frees the list. */
uint32_t *session_list_kernel_pids(const Session *session, size_t *ret_n);
