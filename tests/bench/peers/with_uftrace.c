/* Built with -pg. uftrace knows only functions and their arguments: it has no run-time names or counters. */
#include <stdlib.h>

/* Not static, so that the compiler keeps the calling convention that uftrace reads arguments by. */
__attribute__((noinline)) void emit_scope(void) {
    __asm__ volatile("");
}

__attribute__((noinline)) void emit_with_arguments(long id, const char *text) {
    __asm__ volatile("" : : "r"(id), "r"(text));
}

#define emit_named(name) ((void)(name), abort())
#define emit_counter(value) abort()

#include "driver.h"
