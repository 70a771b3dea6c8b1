/* Memory for code that may run in a signal handler, and reading what the program points to. */
#pragma once

#include <stddef.h>

#include "libclient/preload/calls/object.h"

#pragma GCC visibility push(hidden)

/* Zeroed, and never freed. NULL if there is none. */
void *allocate(size_t size);

/* Constants of the main program, which can be read without asking. */
extern Range program_constants;

/* The smallest page: a byte can be read if any other in its grain can. */
#define GRAIN 4096

bool kernel_can_read(uintptr_t address);

/* `stack` is an address in use on this thread's stack. */
static inline bool can_read(uintptr_t address, uintptr_t stack) {
    return (address ^ stack) < GRAIN || range_holds(program_constants, address) || kernel_can_read(address);
}

#pragma GCC visibility pop
