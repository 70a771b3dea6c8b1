/* Presents the time off the CPU as samples, so that a flame graph can show it. A wait is the last frame of
 * its stack. */
#pragma once

#include "daemon/lib/spans/query.h"

typedef struct WaitStacks WaitStacks;

WaitStacks *wait_stacks_new(Capture *capture, const Query *query, GError **error);
void wait_stacks_free(WaitStacks *stacks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(WaitStacks, wait_stacks_free)

/* Returns a copy of the capture's tables that also has the names of the waits. */
const Tables *wait_stacks_tables(const WaitStacks *stacks);
void wait_stacks_walk(const WaitStacks *stacks, SpanSink *sink);
