/*
 * The span stream: what the span builder makes of chunks, and what every export, report and trigger consumes.
 *
 * Each thread's calls arrive in the order the thread made them, begins and ends properly nested. Threads
 * interleave a chunk at a time, in the order of the chunks' start times. Counters and async spans need all
 * threads, so they are held back and arrive in time order among themselves; flows arrive with their thread,
 * so an IN may come before its OUT. Pointers are valid during the call, and a Span from its begin to its end.
 */
#pragma once

#include "daemon/lib/capture/chunk.h"
#include "daemon/lib/capture/tables.h"

typedef struct Arg {
    uint32_t key; /* a site; a key may repeat */
    Value value;
} Arg;

typedef enum SpanFlags {
    SPAN_BEGIN_UNKNOWN = 1 << 0, /* begin_ns is the earliest moment at which it is known to be open */
    SPAN_END_UNKNOWN = 1 << 1,   /* end_ns is the last such moment */
    SPAN_CLIPPED = 1 << 2,       /* cut by --from or --to */
    SPAN_ASYNC = 1 << 3,         /* has no parent or children; `thread` is the one that began it */
    SPAN_TICK = 1 << 4,
    SPAN_EXPLICIT_TIME = 1 << 5, /* its times are the program's choice, and may overlap or leave its parent */
    SPAN_HAS_GAP = 1 << 6,       /* events were lost inside it, so its self time is too large */
    SPAN_HAS_STATES = 1 << 7,    /* the scheduler was watched, so the off-CPU times are known */
    /* Such spans stay out of percentiles, minima and maxima. */
    SPAN_INCOMPLETE = SPAN_BEGIN_UNKNOWN | SPAN_END_UNKNOWN | SPAN_CLIPPED,
} SpanFlags;

typedef struct OffCpu {
    int64_t preempted_ns, blocked_ns;
} OffCpu;

typedef struct Span Span;
struct Span {
    /* Known at the begin. */
    Span *parent;
    uint32_t site, thread;
    uint32_t depth; /* 0 with no parent */
    uint32_t flags; /* more may be set by the end */
    int64_t begin_ns;
    uint64_t async_id;
    union {
        void *pointer;
        uint64_t number;
    } user; /* the sink's own, to carry from the begin to the end and to children */

    /* Known at the end. */
    int64_t end_ns;   /* never before begin_ns */
    int64_t child_ns; /* the lengths of the children that were delivered */
    OffCpu off_cpu, self_off_cpu;
    const Arg *args;
    uint32_t n_args;
    uint32_t tick_every;
    int64_t tick_budget_ns;
    uint32_t end_thread; /* of an async span: the one that ended it, or 0 */
};

static inline int64_t span_length(const Span *span) {
    return span->end_ns - span->begin_ns;
}

static inline int64_t span_self_time(const Span *span) {
    return MAX(span_length(span) - span->child_ns, 0);
}

/* Clears all but its place and begin. Field by field, since x86 compilers clear a struct this large slowly.
 */
static inline void span_reset(Span *span, uint32_t flags) {
    span->flags = flags;
    span->async_id = span->user.number = 0;
    span->end_ns = span->child_ns = span->tick_budget_ns = 0;
    span->off_cpu = span->self_off_cpu = (OffCpu){ 0 };
    span->args = NULL;
    span->n_args = span->tick_every = span->end_thread = 0;
}

/* Explicit times can make children's lengths add up to anything. */
static inline void add_length(int64_t *total, int64_t length) {
    *total = (int64_t)MIN((uint64_t)*total + length, (uint64_t)INT64_MAX);
}

/* Where and when something without length happened. */
typedef struct Moment {
    uint32_t thread;
    int64_t ns;
    Span *span; /* the innermost open one, or NULL */
} Moment;

typedef struct CounterSample {
    uint32_t process, site;
    int64_t ns;
    Value value;     /* after the event: VALUE_INT, or VALUE_DOUBLE once a double is involved */
    uint32_t thread; /* whose event it was, or 0 for a value carried over from before the start */
    bool added;      /* the event was an add, not a set */
} CounterSample;

/* A consumer embeds this as its first member. Any function may be NULL, and what nobody wants is not made. */
typedef struct SpanSink SpanSink;
struct SpanSink {
    void (*begin)(SpanSink *sink, Span *span);
    void (*end)(SpanSink *sink, Span *span);
    void (*mark)(SpanSink *sink, const Moment *at, uint32_t site, const Arg *args, uint32_t n_args);
    void (*flow)(SpanSink *sink, const Moment *at, uint64_t id, bool outgoing);
    void (*counter)(SpanSink *sink, const CounterSample *sample);
    /* In the thread's own order, so that an add can be charged to its span. */
    void (*counter_add)(SpanSink *sink, const Moment *at, uint32_t site, const Value *amount);
    void (*gap)(SpanSink *sink, const Moment *at, int64_t end_ns, uint64_t n_lost);
    /* The thread was in `state` from at->ns to end_ns. */
    void (*state)(SpanSink *sink, const Moment *at, int64_t end_ns, ThreadState state);
    void (*sample)(SpanSink *sink, const Moment *at, const uint32_t *sites_from_root, uint32_t n_sites,
                   int64_t weight_ns);
    /* Nothing earlier than `ns` is still to come, explicit times and the ends of open spans aside. */
    void (*watermark)(SpanSink *sink, int64_t ns);
    bool by_thread;  /* one thread after another, by id, with no async spans, counters or watermarks */
    bool async_only; /* `begin` and `end` get async spans alone, and every Moment has no span */
    bool stop;       /* set by the sink to end the walk early, as when its output has failed */
};
