/*
 * This folder has the libraries that tracedctl loads into unmodified programs. This file tells how a hook
 * finds out that it runs in a signal handler, on top of another hook or event.
 */
#pragma once

#include "libclient/bindings.h"
#include "libclient/thread.h"

/*
 * The fast paths change their lists of open calls while they hold the thread's writer, so a held writer means
 * that the list must be left alone. If a handler has jumped out of the event, traced_enabled() notices and
 * frees the writer.
 */
static inline bool interrupts_event(void) {
    if (LIKELY(!this_thread.writer || !this_thread.writer->busy))
        return false;
    traced_enabled();
    return this_thread.writer && this_thread.writer->busy;
}

/* Returns true if the thread is in a signal handler on an alternate stack that does not hold `sp`. */
static inline bool lies_outside_signal_stack(const void *sp) {
    stack_t stack;
    return sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_ONSTACK &&
           (uintptr_t)sp - (uintptr_t)stack.ss_sp >= stack.ss_size;
}
