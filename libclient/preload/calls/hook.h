/* A hook stands for one function, and owns the stub that callers are bound to in its place. */
#pragma once

#include "libclient/preload/calls/layout.h"
#include "libclient/preload/calls/object.h"
#include "libclient/preload/calls/plan.h"

#pragma GCC visibility push(hidden)

typedef enum HookTraits {
    HOOK_RECORDED = 1 << 0,
    /* The stub serves as the function's address, so the library itself may call it too. */
    HOOK_IS_ADDRESS = 1 << 1,
    /* It returns twice or never, or looks at its callers: it is recorded at entry, and returns by itself. */
    HOOK_ENTRY_ONLY = 1 << 2,
    HOOK_ASKS_FOR_CALLER = 1 << 3, /* its return address decides which libraries it searches */
    HOOK_TAKES_ADDRESS = 1 << 4,   /* its first argument may be a stub, and must be the function */
    HOOK_SHARES_MEMORY = 1 << 5,   /* with the child that it makes */
    HOOK_INITIALISES = 1 << 6,     /* the first code of an object to run after its relocation */
    /* These have work to do even while nothing is recorded. */
    HOOK_ALWAYS_ENTERED = HOOK_ASKS_FOR_CALLER | HOOK_TAKES_ADDRESS | HOOK_INITIALISES,
} HookTraits;

typedef struct Hook {
    uintptr_t target;
    const uint32_t *gate;
    unsigned traits;
    uint32_t stub;
    const Object *object;
    const PlanFunction *function; /* never NULL */
    struct traced_site site;
    uintptr_t offset; /* of the target in its object */
    struct Hook *next;
    char name[];
} Hook;

/* What to bind a reference to: a stub, or the target itself if there is nothing to do or no room. */
uintptr_t hook_function(const Object *object, const char *name, uintptr_t target, HookTraits traits);
/* The function that a stub stands for. Any other address stays as it is. */
uintptr_t hook_unwrap(uintptr_t address);

#pragma GCC visibility pop
