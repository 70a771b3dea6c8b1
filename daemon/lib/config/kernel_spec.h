/* Which kernel events a session wants: the options --why, --sched, --sample, and those of probes. */
#pragma once

#include "daemon/lib/base/option.h"

#define MAX_SAMPLE_HZ 10000
/* In a virtual machine, each 100 Hz of sampling can cost a busy server over 1 %. */
#define WHY_SAMPLE_HZ 101
#define MAX_STATIC_ARGUMENTS 12
#define MAX_PROBE_TEXTS 6
#ifdef __x86_64__
#define MAX_PROBE_ARGUMENTS 6
#else
#define MAX_PROBE_ARGUMENTS 8
#endif

/* What each probe records. */
typedef struct Wanted {
    uint64_t n_arguments;
    bool result;
    uint64_t texts; /* This has a bit for each argument that is wanted as text, from bit 0 for the first. */
    bool all_registers; /* A static probe may have its arguments in any. */
} Wanted;

typedef enum Confinement {
    CONFINE_AUTO,
    CONFINE_ALWAYS,
    CONFINE_NEVER,
} Confinement;

typedef struct KernelSpec {
    bool sched, why;
    uint64_t sample_hz;
    GPtrArray *patterns; /* These are the values of --probe, or NULL. */
    Wanted wanted;
    uint64_t max_probes; /* 0 means the default. */
    int confinement;     /* Confinement */
} KernelSpec;

/* Both tables describe a KernelSpec. */
extern const Option kernel_options[];
extern const Option probe_options[];

bool kernel_spec_check(const KernelSpec *spec, GError **error);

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
