/* Holding the thread's writer, and bringing it up to date before an event. */
#pragma once

#include "libclient/home.h"
#include "libclient/prune.h"
#include "libclient/traced.h"
#include "libclient/writer_pool.h"

#pragma GCC visibility push(hidden)

typedef enum Refusal {
    REFUSAL_OFF,  /* nothing records the process */
    REFUSAL_LOST, /* the event should be recorded, but cannot be */
} Refusal;

static inline uint64_t control_word(void) {
    return LOAD(home->control.word) & LOAD(home->live.mask);
}

/* __builtin_frame_address() would cost the shortest paths a frame. */
static inline void store_stack_pointer(uintptr_t *to) { /* NOLINT(readability-non-const-parameter) */
#ifdef __x86_64__
    __asm__ volatile("movq %%rsp, %0" : "=m"(*to));
#else
    uintptr_t pointer;
    __asm__ volatile("mov %0, sp" : "=r"(pointer));
    *to = pointer;
#endif
}

static inline void writer_hold(Writer *writer) {
    store_stack_pointer(&writer->busy);
    KEEP_ORDER();
}

static inline void writer_release(Writer *writer) {
    KEEP_ORDER();
    writer->busy = 0;
}

/* Returns true for most events of a process that found no daemon, which must cost next to nothing. */
static inline bool thread_skips_event(void) {
    if (UNLIKELY(traced_hints_.n_unchecked <= 0 || LOAD(home->control.gate) != GATE_ALONE))
        return false;
    traced_hints_.n_unchecked--;
    return true;
}

/* Returns this thread's writer, held and with a ring. It connects, claims and catches up as needed. */
Writer *thread_enter(Refusal *ret_refusal);
/* Counts an event that was refused as lost. */
void thread_count_loss(void);

#pragma GCC visibility pop
