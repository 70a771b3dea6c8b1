/*
 * A turn is one reading of a client's rings. It is cut into slices of time, so that other clients are read in
 * between, and its whole cost is bounded, because a client decides what its rings hold.
 */
#pragma once

#include "daemon/client/subscriber.h"

typedef struct Turn {
    int64_t slice_end_ns;
    /* The first slice is not counted, because reading the CPU clock is a system call. */
    int64_t cpu_mark_ns, cpu_used_ns;
    uint64_t n_bytes;
    bool is_slice_over;
} Turn;

void turn_begin(Turn *turn);
/* Begins another slice of the same turn. */
void turn_resume(Turn *turn);
/* Call after each block, and after a record that may have cost far more than its size. */
Fault turn_check_cost(Turn *turn);
