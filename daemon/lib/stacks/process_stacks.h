/* Takes the stacks of one process: native frames by unwinding, and Python's by reading the interpreter. */
#pragma once

#include "daemon/lib/symbols/python/interpreter.h"
#include "daemon/lib/symbols/unwind.h"

typedef struct ProcessStacks {
    pid_t pid;
    AddressSpace *space;
    Leftovers *leftovers;
    Python *python; /* This is NULL until a frame of an interpreter that we can read has been seen. */
    bool has_tried_python;
    uint64_t python_runtime_size;
} ProcessStacks;

/* Starts with no mappings, or with those of `parent`, which may be NULL. */
void process_stacks_init(ProcessStacks *process, pid_t pid, const ProcessStacks *parent, ObjectFiles *files,
                         Leftovers *leftovers);
void process_stacks_clear(ProcessStacks *process);

/* What is known of a thread's Python side. It starts as zeros. */
typedef struct PythonThread {
    pid_t inner_tid;
    PythonRecipe recipe; /* Its address is 0 until Python's state for the thread has been found. */
} PythonThread;

/* Returns the id of the thread `tid` inside its own pid namespace. */
pid_t python_thread_inner_tid(PythonThread *thread, pid_t tid);

/*
 * Adds the thread's user frames to `ret`, after any of the kernel's. `frames` are Python's as they were at
 * the same instant. Where that is NULL, they are read now. Returns whether the stack has Python frames.
 */
bool process_stacks_take(ProcessStacks *process, pid_t tid, const ThreadCopy *copy, PythonThread *thread,
                         const PythonFrames *frames, RawStack *ret);
/* Does the same for a thread that has moved on since. Where `frames` do not serve, it only finds the recipe
 * anew. */
bool process_stacks_take_past(ProcessStacks *process, pid_t tid, const ThreadCopy *copy, PythonThread *thread,
                              const PythonFrames *frames, RawStack *ret);
bool process_stacks_is_gil(const ProcessStacks *process, uint64_t futex);
