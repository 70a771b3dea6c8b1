/* What the assembly calls at the two ends of a traced call. */
#pragma once

#include <unwind.h>

#include "libclient/preload/calls/hook.h"
#include "libclient/preload/calls/values.h"

#pragma GCC visibility push(hidden)

/* The __errno_location() of the program's libc. */
extern int *(*program_errno)(void);

/*
 * The assembly tries these first. The first returns one of layout.h's QUICK_ values, the second false to
 * decline.
 */
int call_enter_quickly(Hook *hook, Registers *registers, uintptr_t *return_address, const uint64_t *stack);
bool call_leave_quickly(uint64_t result, const uint64_t *stack);

/* Returns true if it put a thunk in place of the return address. `stack` is the caller's stack pointer. */
bool call_enter(Hook *hook, Registers *registers, uintptr_t *return_address, const uint64_t *stack);
void call_leave(uint64_t result, uint64_t vector_result, const uint64_t *stack);
/* The thunks' personality routine, which ends a call that an exception or a cancellation unwinds. */
_Unwind_Reason_Code call_unwind(int version, _Unwind_Action actions, _Unwind_Exception_Class class,
                                struct _Unwind_Exception *exception, struct _Unwind_Context *context);

#pragma GCC visibility pop
