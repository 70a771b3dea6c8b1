/*
 * A stack that has been unwound and not yet named. Unwinding must keep pace with the kernel, while naming may
 * wait for debug information, so the two can run on different threads. A raw stack is what passes between
 * them.
 */
#pragma once

#include "daemon/lib/capture/stacks.h"

/* Each comment gives the frame's `owner` and `address`. */
typedef enum RawFrameKind {
    RAW_NATIVE, /* an ObjectFile, and the linker's address */
    RAW_KERNEL, /* nothing, and the address */
    RAW_JIT,    /* a JitMap, and the address */
    RAW_PYTHON, /* a PythonCode, and the line */
    RAW_LABEL,  /* a constant string that stands for code which cannot be seen */
} RawFrameKind;

typedef struct RawFrame {
    RawFrameKind kind;
    bool is_optional; /* The frame is left out if it has no name. */
    void *owner;
    uint64_t address; /* A caller's address is that of its call, not the one after it. */
    uint64_t sp;      /* The frame's part of the thread's stack starts here. */
} RawFrame;

typedef struct RawStack {
    unsigned depth;
    bool is_cut;                      /* Outer frames are missing. */
    RawFrame frames[STACK_MAX_DEPTH]; /* The innermost comes first. */
} RawStack;

static inline bool raw_stack_push(RawStack *stack, RawFrame frame) {
    if (stack->depth < STACK_MAX_DEPTH) {
        stack->frames[stack->depth++] = frame;
        return true;
    }
    stack->is_cut = true;
    return false;
}

/*
 * What the unwinding thread leaves for the naming thread, besides stacks. A frame's owner cannot be freed
 * while a stack that waits for its names points to it. So the owner is retired, and freed after those stacks
 * are named.
 */
typedef struct Leftovers {
    GArray *retired;
    GPtrArray *warnings; /* char * */
} Leftovers;

void leftovers_init(Leftovers *leftovers);
/* Frees the retired objects. */
void leftovers_clear(Leftovers *leftovers);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Leftovers, leftovers_clear)
void leftovers_retire(Leftovers *leftovers, void *owner, GDestroyNotify free_owner);
void leftovers_warn(Leftovers *leftovers, const char *format, ...) G_GNUC_PRINTF(2, 3);
