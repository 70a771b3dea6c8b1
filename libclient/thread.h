/* Which thread has which writer, and bringing a writer up to date before an event. */
#pragma once

#include "libclient/traced.h"
#include "libclient/writer.h"

#pragma GCC visibility push(hidden)

typedef struct ThreadLocal {
    Writer *writer;
    int32_t stride; /* what traced_hints_.n_unchecked starts from */
    int64_t checked_at_ns;
    struct Task *task;        /* the innermost that is entered */
    uint8_t n_refused_enters; /* since that one; their leaves must do nothing */
    uint32_t n_unrecorded;    /* spans so far */
    RingContext context;      /* outside any task; all zero if there is none */
} ThreadLocal;

extern THREAD_LOCAL ThreadLocal this_thread;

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
/* Returns this thread's writer with a ring, even if nothing records. NULL sets errno. It needs the lock. */
Writer *thread_equip(void);

/* If a signal handler forked, this keeps the child from finishing the interrupted event in the parent's ring.
 */
void thread_disown_interrupted_ring(void);
/* Drops the parent's writers in a forked child. It needs the lock. */
void threads_forget(void);
void threads_watch_exits(void);
void threads_unwatch_exits(void);
/* Stores the name that each live thread has now. */
void threads_note_names(void);

#pragma GCC visibility pop
