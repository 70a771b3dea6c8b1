/*
 * Moves a benchmark's thread to the CPU in BENCH_CPU. The recorder, which started it, stays on its own CPU.
 */
#pragma once

#include <sched.h>
#include <stdlib.h>

static inline void pin_to_bench_cpu(void) {
    const char *cpu = getenv("BENCH_CPU");
    cpu_set_t set;
    if (!cpu)
        return;
    CPU_ZERO(&set);
    CPU_SET(strtol(cpu, NULL, 10), &set);
    if (sched_setaffinity(0, sizeof(set), &set) < 0)
        abort();
}
