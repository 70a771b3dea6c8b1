/* A hook stands for one function, and owns the stub that callers are bound to in its place. */
#pragma once

#include "libclient/preload/calls/layout.h"
#include "libclient/preload/calls/object.h"
#include "libclient/preload/calls/plan.h"

#pragma GCC visibility push(hidden)

typedef enum HookFlags {
    HOOK_RECORDED = 1 << 0,
    /* The stub serves as the function's address, so the library itself may call it too. */
    HOOK_IS_ADDRESS = 1 << 1,
    /* The function returns twice or never, or looks at its callers, so only its entry is recorded. */
    HOOK_ENTRY_ONLY = 1 << 2,
    HOOK_ASKS_FOR_CALLER = 1 << 3,  /* its return address decides which libraries it searches */
    HOOK_TAKES_ADDRESS = 1 << 4,    /* its first argument may be a stub, and must be the function */
    HOOK_SHARES_MEMORY = 1 << 5,    /* with the child that it makes */
    HOOK_INITIALISES = 1 << 6,      /* the first code of an object to run after its relocation */
    HOOK_LOOKS_UP = 1 << 7,         /* it finds a function by name, and the result gets a hook too */
    HOOK_RETURNS_FUNCTION = 1 << 8, /* it returns a function that gets no hook, which deserves a warning */
    /* Hooks with these flags have work to do even while nothing is recorded. */
    HOOK_ALWAYS_ENTERED = HOOK_ASKS_FOR_CALLER | HOOK_TAKES_ADDRESS | HOOK_INITIALISES | HOOK_LOOKS_UP,
} HookFlags;

typedef struct Hook {
    uintptr_t target; /* where the stub jumps: `address`, unless the hook has HOOK_LOOKS_UP */
    const uint32_t *gate;
    unsigned flags;
    uint16_t stub;
    bool is_quick; /* quick.c can record it */
    const Object *object;
    const PlanFunction *function; /* never NULL */
    struct traced_site site;
    uintptr_t address;
    uintptr_t offset; /* of the function in its object */
    _Atomic bool has_warned;
    struct Hook *next;
    char name[];
} Hook;

/*
 * A function with HOOK_LOOKS_UP must be entered with its hook as this integer argument, which none of them
 * uses.
 */
#define LOOK_UP_HOOK_PLACE 5

/* This is set once a function has gone without a hook for want of stubs or memory. */
extern _Atomic bool hooks_ran_out;

/* Returns the address to bind a reference to: a stub, or the target if no hook is needed or none is left. */
uintptr_t hook_function(const Object *object, const char *name, uintptr_t target, HookFlags flags);
/* Returns the function that a stub stands for, and any other address unchanged. */
uintptr_t hook_unwrap(uintptr_t address);

#pragma GCC visibility pop
