/*
 * Gives each span its place in a distributed trace: a trace id, an id of its own and its parent's id.
 *
 * A span under a W3C trace context takes that trace id, and the span that set the context becomes a child of
 * the remote caller. Any other outermost span starts a trace of its own. Ids are hashes of what identifies a
 * span, so a span that is sent twice, or from two snapshots, has the same id both times.
 */
#pragma once

#include "daemon/lib/spans/query.h"

typedef struct TracePlace {
    TraceContext context; /* The parent's id is 0 for the root of a trace. */
    uint64_t span_id;
    bool has_given_trace; /* The trace id came from the program. */
    bool is_entry;        /* This span set the context, so its parent is in another service. */
    bool is_chosen;       /* The visitor sets this at a begin, and the span's children inherit it. */
    GString *events;      /* These three are the visitor's own. The string is freed after the span's end. */
    uint32_t n_events, n_dropped_events;
} TracePlace;

typedef struct TraceVisitor TraceVisitor;
struct TraceVisitor {
    /* Until the end, `place` may still lack a context that the span sets itself. */
    void (*begin)(TraceVisitor *visitor, const Span *span, TracePlace *place);
    void (*end)(TraceVisitor *visitor, const Span *span, const TracePlace *place);
    void (*mark)(TraceVisitor *visitor, TracePlace *place, int64_t ns, uint32_t site, const Arg *args,
                 uint32_t n_args);
};

/* Any function of the visitor but `end` may be NULL. */
bool traces_walk(const Query *query, Capture *capture, TraceVisitor *visitor, GError **error);
/* Makes a span that has no given trace the root of a trace of its own. */
void trace_start_at(TracePlace *place);
