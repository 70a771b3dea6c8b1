/*
 * Opens the kernel events of one session with the caller's rights: probes, and the forks and exits that the
 * daemon needs for samples and waits too (lib/stacks takes those). The result is a plan and its descriptors,
 * which the caller passes to the daemon in a KERNEL request.
 */
#pragma once

#include "daemon/lib/config/session_spec.h"
#include "daemon/lib/probes/probe_scope.h"
#include "daemon/lib/probes/signature.h"

typedef struct KernelEvents {
    Plan *plan;
    Perf *perf;
} KernelEvents;

void kernel_events_clear(KernelEvents *events);
/* Opens the events on the running processes that `selection` names. Only probes need `decode`. */
bool kernel_events_open(KernelEvents *events, const KernelSpec *spec, const SessionSpec *selection,
                        Decoder *decode, GPtrArray *warnings, GError **error);
/* Opens the events on a child of ours, from its next exec on. */
bool kernel_events_follow(KernelEvents *events, const KernelSpec *spec, pid_t child, GError **error);
