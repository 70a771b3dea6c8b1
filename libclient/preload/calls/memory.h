/* Memory for code that may run in a signal handler, and reading what the program points to. */
#pragma once

#include <stddef.h>

#include "libclient/preload/calls/object.h"

#pragma GCC visibility push(hidden)

/* Zeroed, and never freed. NULL if there is none. */
void *allocate(size_t size);

/* Constants of the main program, which can be read without asking. */
extern Range program_constants;

/*
 * The heap of brk(), which ends where the program's libc says. All of it can be read until the program
 * changes how a page of it is mapped; from then on it counts as empty.
 */
typedef struct Heap {
    uintptr_t start;
    const uintptr_t *end;
} Heap;
extern Heap program_heap;

static inline bool heap_holds(uintptr_t address) {
    return address >= program_heap.start &&
           address < __atomic_load_n(__atomic_load_n(&program_heap.end, __ATOMIC_RELAXED), __ATOMIC_RELAXED);
}

/* Before the program runs, with the address of its libc's __curbrk. */
void heap_trust(const uintptr_t *end);
/* Before a call that may change mappings, with its integer arguments. */
void heap_check_call(const uint64_t *arguments);

/* The smallest page: a byte can be read if any other in its grain can. */
#define GRAIN 4096

bool kernel_can_read(uintptr_t address);

/* `stack` is an address in use on this thread's stack. */
static inline bool can_read(uintptr_t address, uintptr_t stack) {
    return (address ^ stack) < GRAIN || range_holds(program_constants, address) || heap_holds(address) ||
           kernel_can_read(address);
}

#pragma GCC visibility pop
