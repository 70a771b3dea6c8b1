/* Who made a call. Each caller is recorded as a file and an offset, for tracedctl to look up. */
#pragma once

#include "ipc/call_plan.h"
#include "libclient/preload/calls/object.h"

#pragma GCC visibility push(hidden)

typedef struct Callers {
    size_t count;
    uintptr_t addresses[CALL_MAX_STACK]; /* innermost first */
    void *entries[CALL_MAX_STACK];       /* of their sites */
} Callers;

/* Loads the unwinder, if the plan needs one. Call this before the program starts. */
void callers_prepare(void);
/* Finds as many callers as the plan asks for, and registers their sites. */
void callers_find(Callers *callers, uintptr_t return_address);
/* Records the callers as arguments of the innermost span. */
void callers_record(const Callers *callers);

#pragma GCC visibility pop
