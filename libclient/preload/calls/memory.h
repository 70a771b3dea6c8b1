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
 * The main arena of the program's malloc. All of it can be read until the program changes how a page of it is
 * mapped, after which it is not trusted.
 */
typedef struct Heap {
    _Atomic bool is_trusted;
    Range first_block; /* which malloc never gives back */
    uintptr_t brk_start;
    const uintptr_t *brk_end; /* libc's own variable */
} Heap;
extern Heap program_heap;

static inline bool heap_holds(uintptr_t address) {
    const Heap *heap = &program_heap;
    return heap->is_trusted &&
           (range_holds(heap->first_block, address) ||
            (address >= heap->brk_start && address < __atomic_load_n(heap->brk_end, __ATOMIC_RELAXED)));
}

/* Before the program's libc is loaded. */
void heap_note_start(void);
/* Once the program's libc is ready, and before any constructor. */
void heap_find(const Object *libc);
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
