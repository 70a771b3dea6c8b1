/* Calls one small function as often as the argument says, and prints the nanoseconds per call. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "pin.h"

static volatile long total;

__attribute__((noinline)) static void add(long n) {
    total += n;
}

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv) {
    long n_calls = argc > 1 ? atol(argv[1]) : 1;
    pin_to_bench_cpu();
    usleep(50000); /* lets a daemon answer */
    double start_ns = now_ns();
    for (long i = 0; i < n_calls; i++)
        add(i);
    printf("%f\n", (now_ns() - start_ns) / (double)n_calls);
    return 0;
}
