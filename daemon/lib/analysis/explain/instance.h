/* An instance is one occurrence of the span in question. Both passes recognize instances with a Matcher. */
#pragma once

#include "daemon/lib/analysis/explain/explanation.h"
#include "daemon/lib/analysis/waits/work_spans.h"

typedef struct Instance {
    int64_t begin_ns, end_ns;
    uint64_t ordinal; /* its Span.order, by which the second pass finds it again */
    uint64_t async_id;
    uint32_t thread, end_thread;
    float weight; /* the number of instances that it stands for */
    bool slow, async, triggered, unfinished;
} Instance;

static inline int64_t instance_length(const Instance *instance) {
    return instance->end_ns - instance->begin_ns;
}

static inline Group instance_group(const Instance *instance) {
    return instance->slow ? GROUP_SLOW : GROUP_TYPICAL;
}

/* A worker often ends its span a little after it has woken the waiting thread. Returns how late it may be. */
static inline int64_t grace_after(int64_t begin_ns, int64_t end_ns) {
    int64_t limit_ns;
    return __builtin_add_overflow(end_ns, end_ns / 2 - begin_ns / 2, &limit_ns) ? INT64_MAX : limit_ns;
}

/* Returns the time after which nothing bears on the instance. */
static inline int64_t instance_horizon(const Instance *instance) {
    return grace_after(instance->begin_ns, instance->end_ns);
}

typedef struct Matcher {
    const Tables *tables;
    uint32_t name;
    uint32_t n_sites;
    const bool *named;     /* by site */
    const IdleWaits *idle; /* If this is set, the instances are the work between these waits. */
} Matcher;

static inline bool matcher_walk(const Matcher *matcher, const Query *query, Capture *capture, SpanSink *sink,
                                GError **error) {
    if (matcher->idle)
        return work_walk(matcher->idle, query, capture, sink, error);
    return query_walk(query, capture, sink, error);
}

/* span->user holds this inside an instance. An instance holds its ordinal there, and any other span 0. */
#define INSIDE_INSTANCE UINT64_MAX

/* Call this at every begin. A span inside another of the same name is a part of that instance. */
static inline bool matcher_begins_instance(const Matcher *matcher, Span *span) {
    if (span->parent && span->parent->user.number) {
        span->user.number = INSIDE_INSTANCE;
        return false;
    }
    bool named = span->site < matcher->n_sites && matcher->named[span->site];
    span->user.number = named ? span->order : 0;
    return named;
}

static inline bool span_is_instance(const Span *span) {
    return span->user.number != 0 && span->user.number != INSIDE_INSTANCE;
}
