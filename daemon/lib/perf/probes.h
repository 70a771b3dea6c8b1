/*
 * Turns probe hits into spans. A function's returns are probed where they stand, so nothing ties a return
 * to its entry but the stack pointer, which is the same at both. A call that is found below the stack
 * pointer was left by an exception or a longjmp. Calls that share a stack pointer are a chain of tail
 * calls, and end together.
 *
 * A pair of static probes is tied by its name. Its span shares the stack of the probed call around it, and so
 * cannot outlast that call.
 */
#pragma once

#include "daemon/lib/perf/hit_values.h"
#include "daemon/lib/perf/perf_decoder.h"

/* Call before the first hit, and when the tables are replaced. */
void perf_probes_forget_sites(PerfDecoder *decoder);
void perf_probes_take_hit(PerfThread *thread, const HitValues *values, int64_t ns);
/* Abandons the open calls, whose ends will not be seen. */
void perf_probes_abandon(PerfThread *thread, int64_t ns);
