/*
 * Turns readings of the CPU's counter into CLOCK_MONOTONIC. Events lie in the past when they are drained, so
 * each is placed between two pairings of the clocks: there is no rate to drift, and all threads agree.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define TIMEBASE_PAIRINGS 4096
#define STRETCH_SHIFT 40

/* A run of readings over which the conversion is one straight line. */
typedef struct ClockSegment {
    uint64_t start, length;
    int64_t start_ns;
    uint64_t rate; /* nanoseconds per tick, shifted left by STRETCH_SHIFT */
} ClockSegment;

typedef struct Pairing {
    uint64_t ticks;
    int64_t ns;
} Pairing;

typedef struct Timebase {
    Pairing pairings[TIMEBASE_PAIRINGS];
    uint64_t first, end; /* free-running */
    uint64_t usual_rate;
    Pairing measured_from; /* the start of the stretch over which the rate is next measured */
    uint64_t odd_rate;     /* the last rate that was not the usual one */
    unsigned n_odd_rates;  /* in a row, that agreed with each other */
    double scope_cost_ns, quantum_ns;
} Timebase;

void timebase_init(Timebase *timebase);
/* Adding a pairing is separate from reading the clocks, so that a test can supply the readings. */
void timebase_add(Timebase *timebase, Pairing pairing);
Pairing pairing_now(void);

static inline const Pairing *timebase_latest(const Timebase *timebase) {
    return &timebase->pairings[(timebase->end - 1) % TIMEBASE_PAIRINGS];
}

/* The stretch that holds `ticks`. A reading later than the latest pairing gets that pairing's time. */
ClockSegment timebase_stretch(const Timebase *timebase, uint64_t ticks);

static inline bool stretch_holds(const ClockSegment *stretch, uint64_t ticks) {
    return ticks - stretch->start < stretch->length;
}

static inline int64_t stretch_ns(const ClockSegment *stretch, uint64_t ticks) {
    return stretch->start_ns +
           (int64_t)((unsigned __int128)(ticks - stretch->start) * stretch->rate >> STRETCH_SHIFT);
}
