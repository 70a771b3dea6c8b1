/*
 * Opens the kernel events of one session with the caller's rights: probes, and the forks and exits that the
 * daemon needs for samples and waits too (lib/stacks takes those). The result is a plan and its descriptors,
 * which the caller passes to the daemon in a KERNEL request.
 */
#pragma once

#include "daemon/lib/base/units.h"
#include "daemon/lib/config/session_spec.h"
#include "daemon/lib/probes/probe_scope.h"
#include "daemon/lib/probes/signature.h"

#define MAX_SAMPLE_HZ 10000
#define WHY_SAMPLE_HZ 251

/* What the user asked for. */
typedef struct KernelSpec {
    bool sched, why;
    uint64_t sample_hz;
    GPtrArray *patterns; /* These are the values of --probe, or NULL. */
    Wanted wanted;
    uint64_t max_probes; /* 0 means the default. */
    int confinement;     /* Confinement */
} KernelSpec;

static inline bool kernel_spec_needs_sampler(const KernelSpec *spec) {
    return spec->sched || spec->why || spec->sample_hz;
}

static inline bool kernel_spec_is_empty(const KernelSpec *spec) {
    return !kernel_spec_needs_sampler(spec) && !spec->patterns;
}

/* Returns 0 if no samples are wanted. */
static inline int64_t kernel_spec_period_ns(const KernelSpec *spec) {
    return spec->sample_hz || spec->why ? NS_PER_S / (int64_t)(spec->sample_hz ?: WHY_SAMPLE_HZ) : 0;
}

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
