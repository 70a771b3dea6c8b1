/* Memory for code that may run in a signal handler, and reading what the program points to. */
#pragma once

#include <errno.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "libclient/preload/calls/range.h"

#pragma GCC visibility push(hidden)

/* Returns zeroed memory that is never freed, or NULL. */
void *allocate(size_t size);

/* The main program's read-only data, which can be read without asking the kernel. */
extern Range program_constants;

/* A byte can be read if any other byte in the same aligned range of this size can. */
#define MIN_PAGE_SIZE 4096

/*
 * Only the kernel knows whether a page of the heap is readable now: the program may have protected or
 * unmapped it by any route since the last call, so no earlier answer can be kept.
 *
 * rt_sigprocmask() copies the signal set before it rejects the unknown operation, so EINVAL means that the
 * address is readable and EFAULT that it is not. Every sandbox allows this call, and it does next to no work
 * in the kernel.
 */
static inline bool kernel_can_read(uintptr_t address) {
    if (address < MIN_PAGE_SIZE)
        return false;
#ifdef __x86_64__
    register long result __asm__("rax") = SYS_rt_sigprocmask;
    register long set_size __asm__("r10") = 8;
    __asm__ volatile("syscall"
                     : "+r"(result)
                     : "D"(-1L), "S"(address & ~(uintptr_t)7), "d"(0L), "r"(set_size)
                     : "rcx", "r11", "memory");
#else
    register long number __asm__("x8") = SYS_rt_sigprocmask, result __asm__("x0") = -1;
    register uintptr_t set __asm__("x1") = address & ~(uintptr_t)7, old __asm__("x2") = 0,
                           size __asm__("x3") = 8;
    __asm__ volatile("svc 0" : "+r"(result) : "r"(number), "r"(set), "r"(old), "r"(size) : "memory");
#endif
    return result == -EINVAL;
}

/* `stack` is an address in use on this thread's stack. */
static inline bool can_read(uintptr_t address, uintptr_t stack) {
    return (address ^ stack) < MIN_PAGE_SIZE || range_holds(program_constants, address) ||
           kernel_can_read(address);
}

#pragma GCC visibility pop
