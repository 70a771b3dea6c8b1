/* Records the values that the plan lists for a function, as arguments of the innermost span. */
#pragma once

#include "libclient/preload/calls/layout.h"
#include "libclient/preload/calls/plan.h"

#pragma GCC visibility push(hidden)

/* The argument registers, in the layout in which the assembly saves them. */
typedef struct Registers {
    uint64_t integers[REGISTERS_VECTORS / 8];
    uint64_t vectors[N_VECTOR_PLACES][VECTOR_SIZE / 8];
} Registers;

/* Where the arguments are when a function is entered. */
typedef struct Entry {
    Registers *registers;
    const uint64_t *stack;
} Entry;

static inline uint64_t *entry_word(const Entry *entry, unsigned place) {
    if (__builtin_expect(place < PLACE_VECTOR, 1))
        return &entry->registers->integers[place];
    if (place < PLACE_STACK)
        return entry->registers->vectors[place - PLACE_VECTOR];
    return (uint64_t *)&entry->stack[place - PLACE_STACK];
}

/* Registers the keys ahead of a function's first span, so that the span is not charged for that work. */
void values_register_keys(const PlanFunction *function);
void values_on_entry(const PlanFunction *function, const Entry *entry);
void values_on_return(const PlanFunction *function, const uint64_t *words, const uint64_t *stack);

#pragma GCC visibility pop
