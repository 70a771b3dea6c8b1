/* Memory for code that may run in a signal handler, and reading what the program points to. */
#pragma once

#include <stddef.h>

#include "libclient/preload/calls/object.h"

#pragma GCC visibility push(hidden)

/* Returns zeroed memory that is never freed, or NULL. */
void *allocate(size_t size);

/* The main program's read-only data, which can be read without asking the kernel. */
extern Range program_constants;

/* A byte can be read if any other byte in the same aligned range of this size can. */
#define MIN_PAGE_SIZE 4096

bool kernel_can_read(uintptr_t address);

/* `stack` is an address in use on this thread's stack. */
static inline bool can_read(uintptr_t address, uintptr_t stack) {
    return (address ^ stack) < MIN_PAGE_SIZE || range_holds(program_constants, address) ||
           kernel_can_read(address);
}

#pragma GCC visibility pop
