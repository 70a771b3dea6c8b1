/* The writer's stack of open spans, which tasks move too. Every function needs a held writer. */
#pragma once

#include "libclient/emit.h"

#pragma GCC visibility push(hidden)

static inline void push_frame(Writer *writer, uint64_t site, uint64_t time) {
    if (site == 0)
        traced_hints_.records_every_span = false;
    if (writer->depth < RING_MAX_FRAMES)
        writer->ring->frames[writer->depth] = (RingFrame){ time, site };
    else if (site == 0 && writer->hidden_from > writer->depth)
        writer->hidden_from = writer->depth;
    writer->depth++;
}

static inline void pop_to(Writer *writer, uint32_t depth) {
    writer->depth = depth;
    if (depth <= writer->hidden_from)
        writer->hidden_from = UINT32_MAX;
    if (writer->needs_sync && depth < writer->low)
        writer->low = depth;
}

/* Closes the spans above `depth`, whose ends a longjmp or a missing TRACED_END skipped. */
void abandon_above(Writer *writer, uint32_t depth);

#pragma GCC visibility pop
