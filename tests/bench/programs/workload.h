/* What every loop of scopes shares, whichever tracer it is built for. */
#pragma once

#include "ipc/clock.h"

static const char *const names[16] = { "accept", "read",   "parse",  "route",  "authorise", "look up",
                                       "query",  "decode", "render", "encode", "compress",  "write",
                                       "log",    "flush",  "close",  "idle" };

/* The least that a timed scope can cost: two bare reads of the counter. */
static void floor_reads(long n) {
    for (long i = 0; i < n; i++) {
        uint64_t begin = counter_read(), end = counter_read();
        __asm__ volatile("" : : "r"(begin), "r"(end));
    }
}
