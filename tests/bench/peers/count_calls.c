/* Preloaded into a program of one thread that was built with -finstrument-functions: prints its calls. */
#include <stdio.h>

static long n_calls;

// NOLINTNEXTLINE(bugprone-reserved-identifier): the compiler chooses the name
void __cyg_profile_func_enter(__attribute__((unused)) void *function, __attribute__((unused)) void *caller) {
    n_calls++;
}

__attribute__((destructor)) static void print_calls(void) {
    printf("%ld\n", n_calls);
}
