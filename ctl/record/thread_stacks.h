/* Every thread's state and stack as they are now,
 * for `stacks` and for `attach` to a process that was idle. */
#pragma once

#include <stdio.h>

#include "daemon/lib/config/session_spec.h"

typedef struct ThreadStacks ThreadStacks;

/* Groups the threads that have the same state and stack. Fails if no thread's stack can be read. */
ThreadStacks *thread_stacks_take(const SessionSpec *selection, GError **error);
void thread_stacks_free(ThreadStacks *stacks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ThreadStacks, thread_stacks_free)

void thread_stacks_print(const ThreadStacks *stacks, FILE *stream);
void thread_stacks_print_json(const ThreadStacks *stacks);
void thread_stacks_say_warnings(const ThreadStacks *stacks);
