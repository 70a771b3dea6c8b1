/* The way into and out of a traced call on aarch64. enter.c describes it. */
#include "libclient/preload/calls/layout.h"

#define FRAME_SIZE (16 + REGISTERS_SIZE)
#define INTEGERS 16
#define VECTORS (16 + REGISTERS_VECTORS)

.macro function name
    .globl \name
    .hidden \name
    .type \name, %function
    .balign CODE_SLOT_SIZE
\name:
.endm

.macro move_registers pair
    \pair x0, x1, [sp, INTEGERS]
    \pair x2, x3, [sp, INTEGERS + 16]
    \pair x4, x5, [sp, INTEGERS + 32]
    \pair x6, x7, [sp, INTEGERS + 48]
    \pair x8, x16, [sp, INTEGERS + 64]
    \pair q0, q1, [sp, VECTORS]
    \pair q2, q3, [sp, VECTORS + 32]
    \pair q4, q5, [sp, VECTORS + 64]
    \pair q6, q7, [sp, VECTORS + 96]
.endm

.macro save
    stp x29, x30, [sp, -FRAME_SIZE]!
    .cfi_def_cfa_offset FRAME_SIZE
    .cfi_offset x29, -FRAME_SIZE
    .cfi_offset x30, 8 - FRAME_SIZE
    mov x29, sp
    move_registers stp
.endm

.macro restore
    move_registers ldp
    ldp x29, x30, [sp], FRAME_SIZE
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
.endm

.macro enter_by function
    ldr x0, [sp, INTEGERS + 72]
    add x1, sp, INTEGERS
    add x2, sp, 8
    add x3, sp, FRAME_SIZE
    bl \function
.endm

    .text
function stubs
    .cfi_startproc
    .set i, 0
    .rept N_STUBS
    hint 34 /* bti c */
    adrp x16, stub_hooks + 8 * i
    ldr x16, [x16, :lo12:stub_hooks + 8 * i]
    b test_gate
    .set i, i + 1
    .endr
    .cfi_endproc
    .size stubs, . - stubs

function test_gate
    .cfi_startproc
    ldr x17, [x16, HOOK_GATE]
    ldr w17, [x17]
    tst w17, 0xc0000000
    b.ne 1f
    ldr x17, [x16, HOOK_TARGET]
    br x17

1:  save
    enter_by call_enter_quickly
    cmp w0, QUICK_DECLINED
    b.ne 3f
    enter_by call_enter
3:  tst w0, 0xff
    restore
    ldr x17, [x16, HOOK_TARGET]
    b.ne 2f
    br x17
    /* Not a return, which would put the processor's prediction of all later returns out of step. */
2:  br x30
    .cfi_endproc
    .size test_gate, . - test_gate

/*
 * An unwinder finds a thunk's return address as the thunk does: by the offset that it holds. The frame has no
 * size, yet unwinders tell frames apart by their CFA, so it claims one that is 8 bytes higher.
 */
    .balign CODE_SLOT_SIZE
    .cfi_startproc
    .cfi_personality 0x1b, call_unwind
    .cfi_def_cfa sp, 8
    /* sp = CFA - 8 */
    .cfi_escape 0x16, 31, 2, 0x38, 0x1c
    /* with p = (x30 & 0xfffffffffff0) + 8, which drops a signature, x30 is at p + *(uint32_t *)p */
    .cfi_escape 0x10, 30, 18, 0x8e, 0, 0x0e, 0xf0, 0xff, 0xff, 0xff, 0xff, 0xff, 0, 0, 0x1a
    .cfi_escape 0x23, 8, 0x12, 0x94, 4, 0x22
    .skip CODE_SLOT_SIZE
function thunks
    .set i, 0
    .rept N_THUNKS
    blr x17
    b 3f
    .word thunk_returns + 8 * i - ., 0
    .set i, i + 1
    .endr
3:  ldr w17, [x30, 4]
    add x17, x17, x30
    ldr x30, [x17, 4]
    .cfi_endproc
    .size thunks, . - thunks

    .cfi_startproc
    save
    add x1, sp, FRAME_SIZE
    bl call_leave_quickly
    tbnz w0, 0, 4f
    ldr x0, [sp, INTEGERS]
    ldr x1, [sp, VECTORS]
    add x2, sp, FRAME_SIZE
    bl call_leave
4:  restore
    ret
    .cfi_endproc

    .section .note.GNU-stack, "", %progbits
