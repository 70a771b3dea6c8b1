/*
 * A thread's open functions. A longjmp, and with clang an exception, leaves functions without calling their
 * exit hooks. Such frames are told from live ones by where they lie on the stack, so nothing that unwinds has
 * to be wrapped. An inlined function has hooks too, but shares the machine frame of the one around it.
 */
#pragma once

#include "libclient/preload/functions/objects.h"

/* A machine frame larger than this is not searched, and counts as a callee of the innermost open one. */
#define MAX_FRAME_WORDS 16384

typedef struct Frame {
    uintptr_t function;
    uintptr_t call_site;   /* the return address of the machine frame */
    uintptr_t hook_return; /* where the hook was called */
    const uintptr_t *sp;   /* the stack pointer there */
#ifdef __aarch64__
    const uintptr_t *record; /* the frame pointer there, which may hold anything */
#endif
    traced_scope scope;
} Frame;

typedef struct Frames {
    Frame *open;
    size_t depth, capacity;
} Frames;

bool frames_grow(Frames *frames);
void frames_release(Frames *frames);
/* Returns how many of the open frames are still running, now that `entering` starts. */
size_t frames_count_live(const Frames *frames, const Frame *entering, Function *function);
/* Returns the open frame that an exit hook belongs to, or NULL if its entry was not recorded. */
const Frame *frames_find_leaving(const Frames *frames, const Frame *leaving);
/* Returns where the machine frame holds its return address: the highest word known to be part of it. */
const uintptr_t *frame_return_slot(const Frame *entering);

/* Leaves out the signature that pointer authentication adds to a saved return address. */
static inline bool is_return_address(uintptr_t word, uintptr_t call_site) {
    return (word ^ call_site) << 16 == 0;
}

/* Whether `frame` can be among the callers of the function whose return address is at `slot`. */
__attribute__((no_sanitize("address"))) static inline bool
frame_lies_above(const Frame *frame, __attribute__((unused)) const Frame *entering, const uintptr_t *slot) {
#ifdef __aarch64__
    /*
     * gcc saves the return address at the bottom of a frame, so only the caller's frame record shows where
     * the frame ends.
     */
    if (entering->record == slot - 1) {
        const uintptr_t *callers_record = (const uintptr_t *)slot[-1];
        if (frame->sp <= frame->record && frame->record < callers_record &&
            callers_record < slot + MAX_FRAME_WORDS)
            return false;
    }
#endif
    return frame->sp > slot;
}

/*
 * Tests for the usual case: the return address lies where it did last time, below the innermost open frame.
 */
__attribute__((no_sanitize("address"))) static inline bool
frame_is_plain_call(const Frame *caller, const Frame *entering, const Function *function) {
    const uintptr_t *slot = entering->sp + LOAD(function->return_slot);
    return entering->hook_return - entering->function == LOAD(function->prologue) &&
           frame_lies_above(caller, entering, slot) && is_return_address(*slot, entering->call_site);
}

/* Tests whether frames_find_leaving() would find `innermost`, which must have a frame before it. */
static inline bool frame_is_plain_return(const Frame *innermost, const Frame *leaving) {
    bool is_tail_call = leaving->hook_return == leaving->call_site;
    return innermost->function == leaving->function &&
           (is_tail_call ? innermost[-1].sp >= leaving->sp : innermost->sp == leaving->sp);
}
