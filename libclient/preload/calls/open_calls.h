/*
 * Each thread lists its open calls, only in order to end their spans. The way back to the caller does not
 * depend on the list, so a list that longjmp or a coroutine has made wrong cannot harm the program.
 */
#pragma once

#include "libclient/preload/calls/hook.h"
#include "libclient/preload/calls/values.h"
#include "libclient/thread.h"

/* The fast path adds this to `busy` in the writer, to tell itself from a copy of libtraced in the program. */
#define HELD_BY_FAST_PATH 1
#define MAX_OPEN_CALLS 256

typedef struct OpenCall {
    const uint64_t *stack;
    Hook *hook;
    traced_scope scope;
    bool is_tail_call; /* it returns together with the call before it */
    uint64_t supplied;
    uint64_t words[PLACE_KEPT + CALL_MAX_KEPT_WORDS];
} OpenCall;

typedef struct CallThread {
    OpenCall *calls;
    uint32_t n_calls;
    pid_t vfork_parent;
    const uint64_t *busy_at; /* the caller's stack pointer, while the general path runs */
} CallThread;

extern __attribute__((visibility("hidden"))) THREAD_LOCAL CallThread thread;

/*
 * A call is listed before its span begins, and until after its span has ended. If a signal handler jumps out
 * in between, the list has a call too many, which the next call drops. A span that was not listed would never
 * be closed.
 */
ALWAYS_INLINE OpenCall *list_call(const Writer *writer, Hook *hook, const Entry *entry, bool is_tail_call) {
    OpenCall *call = &thread.calls[thread.n_calls];
    call->stack = entry->stack;
    call->hook = hook;
    call->scope = writer->scope + 1;
    call->is_tail_call = is_tail_call;
    KEEP_ORDER();
    thread.n_calls++;
    return call;
}

static inline void keep_for_return(OpenCall *call, const Entry *entry) {
    const PlanFunction *function = call->hook->function;
    if (UNLIKELY(function->supplied.size) && *entry_word(entry, function->supplied.place) == 0) {
        call->supplied = 0;
        *entry_word(entry, function->supplied.place) = (uintptr_t)&call->supplied;
    }
    for (unsigned i = 0; i < function->n_kept; i++)
        call->words[PLACE_KEPT + i] = *entry_word(entry, function->kept[i]);
}

static inline int lock_owner(void) {
    return __atomic_load_n(&home->live.lock.__data.__owner, __ATOMIC_RELAXED);
}

/*
 * Returns true if a call of libc may come from a copy of libtraced that holds the state's lock, or is taking
 * it.
 */
static inline bool may_be_locking(const Registers *registers) {
    return lock_owner() != 0 || registers->integers[0] == (uintptr_t)&home->live.lock;
}
