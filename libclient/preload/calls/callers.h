/* Who made a call. Each caller is recorded as a file and an offset, for tracedctl to look up. */
#pragma once

#include "libclient/preload/calls/object.h"

#pragma GCC visibility push(hidden)

/* Before the program starts: loads the unwinder, if the plan needs one. */
void callers_prepare(void);
/* Stores the return addresses that the plan asks for, innermost first, and returns their number. */
size_t callers_find(uintptr_t *callers, uintptr_t return_address);
/* As arguments of the innermost span. */
void callers_record(const uintptr_t *callers, size_t n_callers);

#pragma GCC visibility pop
