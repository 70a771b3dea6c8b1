/* The way into and out of a traced call on x86-64. enter.c describes it. */
#include "libclient/preload/calls/layout.h"

.macro function name
    .globl \name
    .hidden \name
    .type \name, @function
    .balign CODE_SLOT_SIZE
\name:
.endm

.macro store_vectors move, prefix, numbers:vararg
    .irp n, \numbers
    \move %\prefix\n, REGISTERS_VECTORS + \n * VECTOR_SIZE(%rsp)
    .endr
.endm

.macro load_vectors move, prefix, numbers:vararg
    .irp n, \numbers
    \move REGISTERS_VECTORS + \n * VECTOR_SIZE(%rsp), %\prefix\n
    .endr
.endm

.macro store_integers
    mov %rdi, 0(%rsp)
    mov %rsi, 8(%rsp)
    mov %rdx, 16(%rsp)
    mov %rcx, 24(%rsp)
    mov %r8, 32(%rsp)
    mov %r9, 40(%rsp)
    mov %rax, 48(%rsp)
    mov %r10, 56(%rsp)
.endm

.macro load_integers
    mov 0(%rsp), %rdi
    mov 8(%rsp), %rsi
    mov 16(%rsp), %rdx
    mov 24(%rsp), %rcx
    mov 32(%rsp), %r8
    mov 40(%rsp), %r9
    mov 48(%rsp), %rax
    mov 56(%rsp), %r10
.endm

/* The fast path's frame holds the integer registers alone, and keeps the stack aligned. */
#define QUICK_FRAME_SIZE 72

.macro move_stack by
    lea \by(%rsp), %rsp
    .cfi_adjust_cfa_offset -(\by)
.endm

/* Vectors are saved whole, because libc's string functions clear their upper halves. */
.macro save numbers:vararg
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $REGISTERS_SIZE, %rsp
    and $-VECTOR_SIZE, %rsp
    store_integers
    cmpl $32, vector_size(%rip)
    jb 1f
    ja 2f
    store_vectors vmovaps, ymm, \numbers
    vzeroupper
    jmp 3f
1:  store_vectors movaps, xmm, \numbers
    jmp 3f
2:  store_vectors vmovaps, zmm, \numbers
    vzeroupper
3:
.endm

/* Upper halves that hold nothing are marked as clean again, or the SSE code that follows would run slowly. */
.macro restore numbers:vararg
    cmpl $32, vector_size(%rip)
    jb 1f
    ja 2f
    load_vectors vmovaps, ymm, \numbers
    vxorps %xmm8, %xmm8, %xmm8
    .irp n, \numbers
    vorps %ymm\n, %ymm8, %ymm8
    .endr
    vextractf128 $1, %ymm8, %xmm8
    vptest %xmm8, %xmm8
    jmp 3f
1:  load_vectors movaps, xmm, \numbers
    jmp 4f
2:  load_vectors vmovaps, zmm, \numbers
    vxorps %xmm8, %xmm8, %xmm8
    .irp n, \numbers
    vporq %zmm\n, %zmm8, %zmm8
    .endr
    vptestmq %zmm8, %zmm8, %k1
    kmovw %k1, %eax
    test $0xfc, %al
3:  jnz 4f
    vzeroupper
4:  load_integers
.endm

.macro drop_frame
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
.endm

    .text
function stubs
    .cfi_startproc
    .set i, 0
    .rept N_STUBS
    endbr64
    mov stub_hooks + 8 * i(%rip), %r11
    .byte 0xe9 /* a jump of fixed length */
    .long test_gate - . - 4
    .set i, i + 1
    .endr
    .cfi_endproc
    .size stubs, . - stubs

function test_gate
    .cfi_startproc
    mov %rax, -8(%rsp)
    mov HOOK_GATE(%r11), %rax
    testl $0xc0000000, (%rax)
    mov -8(%rsp), %rax
    jnz 5f
    jmp *HOOK_TARGET(%r11)

5:  move_stack -QUICK_FRAME_SIZE
    store_integers
    mov %r11, 64(%rsp)
    mov %r11, %rdi
    mov %rsp, %rsi
    lea QUICK_FRAME_SIZE(%rsp), %rdx
    lea QUICK_FRAME_SIZE + 8(%rsp), %rcx
    call call_enter_quickly
    cmp $QUICK_RECORDED, %eax
    load_integers
    mov 64(%rsp), %r11
    move_stack QUICK_FRAME_SIZE
    ja 7f
    mov HOOK_TARGET(%r11), %r11
    je 6f
    jmp *%r11

7:  save 0, 1, 2, 3, 4, 5, 6, 7
    mov %r11, 64(%rsp)
    mov %r11, %rdi
    mov %rsp, %rsi
    lea 8(%rbp), %rdx
    lea 16(%rbp), %rcx
    call call_enter
    mov %al, 72(%rsp)
    restore 0, 1, 2, 3, 4, 5, 6, 7
    mov 64(%rsp), %r11
    mov HOOK_TARGET(%r11), %r11
    cmpb $0, 72(%rsp)
    drop_frame
    jne 6f
    jmp *%r11
    /* Not a return, which would put the processor's prediction of all later returns out of step. */
6:  add $8, %rsp
    .cfi_def_cfa_offset 0
    jmp *-8(%rsp)
    .cfi_endproc
    .size test_gate, . - test_gate

/*
 * An unwinder finds a thunk's return address as the thunk does: by the displacement in its push. The frame has
 * no size, yet unwinders tell frames apart by their CFA, so it claims one that is 8 bytes higher.
 */
    .balign CODE_SLOT_SIZE
    .cfi_startproc
    .cfi_personality 0x1b, call_unwind
    /* CFA = rsp + 8 + (rip % 16 >= 9) * 8 */
    .cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x39, 0x2a, 0x33, 0x24, 0x22
    /* rsp = CFA - 8 */
    .cfi_escape 0x16, 7, 2, 0x38, 0x1c
    /* with p = (rip & -16) + 5, rip is at p + *(uint32_t *)p + 4 */
    .cfi_escape 0x10, 16, 13, 0x80, 0, 0x09, 0xf0, 0x1a, 0x23, 5, 0x12, 0x94, 4, 0x22, 0x23, 4
    .skip CODE_SLOT_SIZE, 0xcc
function thunks
    .set i, 0
    .rept N_THUNKS
    call *%r11
    push thunk_returns + 8 * i(%rip)
    .byte 0xe9
    .long finish - . - 4
    int3
    int3
    .set i, i + 1
    .endr
    .cfi_endproc
    .size thunks, . - thunks

/* A long double result waits in the x87 stack, which the C code never uses. */
function finish
    .cfi_startproc
    move_stack -QUICK_FRAME_SIZE
    store_integers
    mov %rax, %rdi
    lea QUICK_FRAME_SIZE + 8(%rsp), %rsi
    call call_leave_quickly
    test %al, %al
    load_integers
    move_stack QUICK_FRAME_SIZE
    jz 5f
    ret

5:  save 0, 1
    mov %rax, %rdi
    mov REGISTERS_VECTORS(%rsp), %rsi
    lea 16(%rbp), %rdx
    call call_leave
    restore 0, 1
    drop_frame
    ret
    .cfi_endproc
    .size finish, . - finish

    .section .note.GNU-stack, "", @progbits
