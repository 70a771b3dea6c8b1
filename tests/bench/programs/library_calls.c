/* With -DLIBRARY, two functions that do next to nothing.
 * Without, prints the nanoseconds that a call takes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "pin.h"

void no_arguments(void);
long three_arguments(int count, long offset, const char *name);

#ifdef LIBRARY
void no_arguments(void) {
}

long three_arguments(int count, long offset, const char *name) {
    return count + offset + (name != NULL);
}
#else
static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Its arguments are "none", "three" or "heap", and how many calls to make. */
int main(int argc, char **argv) {
    if (argc != 3)
        return EXIT_FAILURE;
    int n_calls = (int)strtol(argv[2], NULL, 10);
    const char *name = strcmp(argv[1], "heap") == 0 ? strdup("a name") : "a name";
    pin_to_bench_cpu();
    no_arguments();
    usleep(50000); /* lets a daemon answer */

    double start = now_ns();
    if (strcmp(argv[1], "none") == 0)
        for (int i = 0; i < n_calls; i++)
            no_arguments();
    else
        for (int i = 0; i < n_calls; i++)
            three_arguments(i, 4096, name);
    printf("%f\n", (now_ns() - start) / n_calls);
    return EXIT_SUCCESS;
}
#endif
