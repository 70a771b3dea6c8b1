/* What the assembly and the C of the call tracer agree on. */
#pragma once

#define N_STUBS 32768
#define N_THUNKS 32768
#define CODE_SLOT_SIZE 16 /* of one stub or thunk */

/* What call_enter_quickly() did. The first two agree with call_enter()'s false and true. */
#define QUICK_PASSED 0
#define QUICK_RECORDED 1
#define QUICK_DECLINED 2

#define HOOK_TARGET 0
#define HOOK_GATE 8

#ifdef __x86_64__
#define VECTOR_SIZE 64
#else
#define VECTOR_SIZE 16
#endif
#define REGISTERS_VECTORS 128
#define REGISTERS_SIZE (REGISTERS_VECTORS + 8 * VECTOR_SIZE)
