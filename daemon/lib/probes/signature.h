/* Which registers a probe records, and what they mean for one function. */
#pragma once

#include "daemon/lib/config/kernel_spec.h"
#include "daemon/lib/probes/matches.h"
#include "daemon/lib/probes/plan.h"

/* Returns the mask for perf_event_attr.sample_regs_user. */
uint64_t wanted_registers(Wanted wanted);
uint32_t wanted_stack_slot(Wanted wanted);
/* Returns the position of a register, by perf's number, among those of a sample. */
uint32_t wanted_slot(Wanted wanted, unsigned number);
/* Returns perf's number for the register that passes an integer argument. */
uint8_t argument_register(unsigned index);
/* Names and types come from debug information; without it, each value is a whole signed register. */
void signature_describe(Pb__ProbedFunction *function, const Match *match, Wanted wanted);
