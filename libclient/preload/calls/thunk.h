/*
 * A thunk calls a function on behalf of one call site, and then returns there. It is tied to that return
 * address for good, so the way back depends on no state that longjmp, a coroutine or a signal could upset.
 */
#pragma once

#include "libclient/preload/calls/layout.h"
#include "libclient/state.h"

#pragma GCC visibility push(hidden)

#define N_THUNKS_TO_TRY 64

extern const char thunks[];
extern _Atomic uintptr_t thunk_returns[N_THUNKS];

static inline bool is_thunk(uintptr_t address) {
    return address - (uintptr_t)thunks < N_THUNKS * CODE_SLOT_SIZE;
}

static inline uintptr_t thunk_return_address(uintptr_t thunk) {
    return LOAD(thunk_returns[(thunk - (uintptr_t)thunks) / CODE_SLOT_SIZE]);
}

/* Returns the call site's thunk, claiming one at its first call; or 0 if none is left. */
static inline uintptr_t thunk_for(uintptr_t return_address) {
    uint64_t hash = return_address * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    for (int i = 0; i < N_THUNKS_TO_TRY; i++) {
        size_t slot = (hash + i) % N_THUNKS;
        const volatile char *thunk = thunks + slot * CODE_SLOT_SIZE;
        uintptr_t found = LOAD(thunk_returns[slot]);
        if (found == 0 && atomic_compare_exchange_strong(&thunk_returns[slot], &found, return_address)) {
            (void)*thunk; /* takes the page fault before the call is timed */
            return (uintptr_t)thunk;
        }
        if (found == return_address)
            return (uintptr_t)thunk;
    }
    return 0;
}

#pragma GCC visibility pop
