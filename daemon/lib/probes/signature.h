/* Which registers a probe records, and what they mean for one function. */
#pragma once

#include "daemon/lib/probes/matches.h"
#include "daemon/lib/probes/plan.h"

#ifdef __x86_64__
#define MAX_PROBE_ARGUMENTS 6
#else
#define MAX_PROBE_ARGUMENTS 8
#endif

typedef struct Wanted {
    uint64_t n_arguments;
    bool result;
} Wanted;

/* Returns the mask for perf_event_attr.sample_regs_user. */
uint64_t wanted_registers(Wanted wanted);
uint32_t wanted_stack_slot(Wanted wanted);
/* Names and types come from debug information; without it, each value is a whole signed register. */
void signature_describe(Pb__ProbedFunction *function, const Match *match, Wanted wanted);
