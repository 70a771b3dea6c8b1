/* The two clocks that events are stamped with. */
#pragma once

#include <stdint.h>
#include <time.h>

#define CLOCK_SOURCE_PATH "/sys/devices/system/clocksource/clocksource0/current_clocksource"

#if defined(__x86_64__)
#define COUNTER_CLOCK_SOURCE "tsc\n"

static inline uint64_t counter_read(void) {
    return __builtin_ia32_rdtsc();
}

/* The instruction gives the halves apart, which is how a record wants them. */
static inline uint32_t counter_read_halves(uint32_t *ret_high) {
    uint32_t low, high;
    __asm__ volatile("rdtsc" : "=a"(low), "=d"(high));
    *ret_high = high;
    return low;
}
#elif defined(__aarch64__)
#define COUNTER_CLOCK_SOURCE "arch_sys_counter\n"

static inline uint64_t counter_read(void) {
    uint64_t value;
    __asm__ volatile("isb\n\tmrs %0, cntvct_el0" : "=r"(value));
    return value;
}

static inline uint32_t counter_read_halves(uint32_t *ret_high) {
    uint64_t value = counter_read();
    *ret_high = value >> 32;
    return (uint32_t)value;
}
#else
#error "traced supports x86-64 and aarch64"
#endif

static inline int64_t clock_read_ns(clockid_t clock) {
    struct timespec now = { 0 };
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline int64_t monotonic_ns(void) {
    return clock_read_ns(CLOCK_MONOTONIC);
}
