/* Which registers a probe records, and what they mean for one function. */
#pragma once

#include "daemon/lib/probes/matches.h"
#include "daemon/lib/probes/plan.h"

#ifdef __x86_64__
#define MAX_PROBE_ARGUMENTS 6
#else
#define MAX_PROBE_ARGUMENTS 8
#endif

#define MAX_STATIC_ARGUMENTS 12

typedef struct Wanted {
    uint64_t n_arguments;
    bool result;
    uint64_t texts; /* This has a bit for each argument that is wanted as text, from bit 0 for the first. */
    bool all_registers; /* A static probe may have its arguments in any. */
} Wanted;

/* Returns the mask for perf_event_attr.sample_regs_user. */
uint64_t wanted_registers(Wanted wanted);
uint32_t wanted_stack_slot(Wanted wanted);
/* Returns the position of a register, by perf's number, among those of a sample. */
uint32_t wanted_slot(Wanted wanted, unsigned number);
/* Returns perf's number for the register that passes an integer argument. */
uint8_t argument_register(unsigned index);
/* Names and types come from debug information; without it, each value is a whole signed register. */
void signature_describe(Pb__ProbedFunction *function, const Match *match, Wanted wanted);
