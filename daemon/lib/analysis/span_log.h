/*
 * A span log holds, in bounded memory, the spans that one thread has ended lately. When a span ends, its tree
 * can be cut from the log. A full log drops its shortest spans, but none of the newest quarter, so a small
 * tree is always whole and a large tree keeps what took the time. The log uses span->user.
 */
#pragma once

#include "daemon/lib/spans/span.h"

typedef struct LoggedSpan {
    uint64_t order; /* of the begins */
    int64_t begin_ns, length_ns, self_ns;
    uint32_t site, depth, flags;
} LoggedSpan;

/* A log is empty if all is zero but `limit`, which must be at least 8. */
typedef struct SpanLog {
    uint32_t limit, n_spans, capacity;
    uint64_t n_begun;
    LoggedSpan *spans; /* in the order of their ends */
} SpanLog;

typedef struct SpanTree {
    uint64_t n_left_out;
    uint32_t n_spans;
    LoggedSpan spans[];
} SpanTree;

void span_log_clear(SpanLog *log);
void span_log_make_room(SpanLog *log);

static inline LoggedSpan logged_span(const Span *span) {
    return (LoggedSpan){ span->user.number, span->begin_ns, span_length(span), span_self_time(span),
                         span->site,        span->depth,    span->flags };
}

static inline void span_log_begin(SpanLog *log, Span *span) {
    span->user.number = ++log->n_begun;
}

/* A span for which this is not called is left out of trees. */
static inline void span_log_end(SpanLog *log, const Span *span) {
    if (G_UNLIKELY(log->n_spans == log->capacity))
        span_log_make_room(log);
    log->spans[log->n_spans++] = logged_span(span);
}

/* Returns the tree of a span that is ending and is not yet in the log. Free it with g_free(). */
SpanTree *span_log_cut(const SpanLog *log, const Span *span);
/* Orders the spans by their begins. This is a step of its own because few trees are ever shown. */
void span_tree_sort(SpanTree *tree);

/* Returns the time that shares are of.
 * Children with explicit times can make it more than the root's length. */
int64_t span_tree_whole(const SpanTree *tree);

/* Returns the text to print after the span's name. */
static inline const char *logged_span_suffix(const LoggedSpan *span) {
    if (span->flags & SPAN_INCOMPLETE)
        return " (incomplete)";
    if (span->flags & SPAN_FAILED)
        return " (failed)";
    return span->flags & SPAN_HAS_GAP ? " (events lost)" : "";
}
