/* Unwinds a copy of a thread's stack: by the files' unwind tables, and by frame pointers where those are
 * missing. */
#pragma once

#include "daemon/lib/symbols/address_space.h"

/* What was taken from a thread at one moment. */
typedef struct ThreadCopy {
    Registers registers;
    StackCopy stack;
    /* The kernel's own walk of the frame pointers, innermost first, may reach beyond the copy. It is
     * optional. */
    const uint64_t *call_chain;
    size_t chain_length;
} ThreadCopy;

/* Adds the thread's frames to `ret`, and marks the stack as cut unless they reach the thread's root. */
void unwind(AddressSpace *space, const ThreadCopy *thread, RawStack *ret);
