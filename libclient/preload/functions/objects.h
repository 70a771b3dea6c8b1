/*
 * From a function's address to its site. Each loaded object gets its table when it is first needed. Nothing
 * here calls malloc, since a hook may run inside the allocator or a signal handler.
 */
#pragma once

#include "libclient/state.h"
#include "libclient/traced.h"

#define N_CACHED_FUNCTIONS 16384

/* A Function is never freed, so a thread may still read one that another has just dropped from the cache. */
typedef struct Function {
    _Atomic uintptr_t address;
    _Atomic uint32_t size;
    _Atomic uint32_t prologue;    /* how far in the function calls its own hook; 0 until seen */
    _Atomic uint32_t return_slot; /* where in its frame, in words, the return address was last found */
    struct traced_site site;
} Function;

/* A function that no symbol describes is named by its object and offset, in space that the caller lends. */
typedef struct UnnamedFunction {
    Function function;
    char name[96];
} UnnamedFunction;

extern __attribute__((visibility("hidden"))) _Atomic(Function *) function_cache[N_CACHED_FUNCTIONS];

static inline _Atomic(Function *) *function_cache_slot(uintptr_t address) {
    return &function_cache[(address >> 4 ^ address >> 18) % N_CACHED_FUNCTIONS];
}

static inline Function *function_if_cached(uintptr_t address) {
    /* acquire: pairs with function_find(), so the site is whole */
    Function *function = atomic_load_explicit(function_cache_slot(address), memory_order_acquire);
    return function && LOAD(function->address) == address ? function : NULL;
}

Function *function_find(uintptr_t address, UnnamedFunction *unnamed);

/* Reads the tables of the instrumented objects that are loaded now, if the process is being recorded. */
void objects_prepare(void);
/* These bracket a dlclose, after which another object may take the same addresses. */
void objects_begin_unload(void);
void objects_end_unload(void);
