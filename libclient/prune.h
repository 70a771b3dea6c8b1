/*
 * Leaves out spans that are too deep or too short, as TRACED_DEPTH and TRACED_MIN_DURATION_NS ask. Under a
 * minimum, a span is deferred: it has a frame, but its begin and arguments reach the ring only when it turns
 * out long enough, or when something inside it is written.
 */
#pragma once

#include "libclient/writer.h"

#pragma GCC visibility push(hidden)

/* Call this before main: getenv() is not safe while a program changes its environment. Returns whether there
 * are any. */
bool prune_read_limits(void);
/* Copies the limits into the writer. Returns whether there are any, which rules out the shortest paths. */
bool prune_configure(Writer *writer);

/* Defers the span that was just pushed, which must have a frame. */
void prune_defer(Writer *writer);
/* Returns whether the innermost span, which is about to be popped, was deferred and is too short to keep. */
bool prune_discards(Writer *writer);
/* Returns room for an argument of the innermost deferred span, or NULL if the span has to be written now. */
uint64_t *prune_hold(Writer *writer, size_t n_words);
/* Returns room for a record, as ring_make_room() does, after writing the deferred spans that must come before
 * it. */
uint64_t *ring_reserve(Writer *writer, size_t n_words, uint64_t now);

#pragma GCC visibility pop
