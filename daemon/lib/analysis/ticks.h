/*
 * This sink keeps statistics for each loop, which is a thread and a tick name, and reports each tick as it
 * ends. Ticks may nest. A tick whose begin or end is unknown is not counted, and nor are the spans in it.
 * When a thread has ended, the next thread with the same names in the same program continues its loop.
 */
#pragma once

#include "daemon/lib/analysis/histogram.h"
#include "daemon/lib/analysis/span_log.h"
#include "daemon/lib/capture/tick_override.h"

/* "Recent" is the last full stretch of this many ticks, and the one under way. */
#define TICKS_PER_STRETCH 100

typedef struct Lengths {
    uint64_t count;
    int64_t min_ns, max_ns, sum_ns;
    int64_t outermost_ns; /* the sum without the spans inside another of their name */
} Lengths;

typedef struct TickName {
    uint32_t name; /* a tables_name_id() */
    Lengths lifetime;

    /* Only the sink uses the rest. */
    uint32_t n_open;
    Lengths in_this_tick, stretches[2];
    uint64_t last_stretch;
} TickName;

typedef struct TickLoop TickLoop;
struct TickLoop {
    Ticker who;
    int64_t budget_ns; /* of the latest tick, like `every`; 0 for none */
    uint32_t every;
    Histogram lengths; /* The count is also the number of the latest tick. */
    uint64_t n_overruns, n_restarts;
    uint64_t n_periods; /* from one tick's start to the next's */
    double mean_period_ns, period_squares;
    int64_t max_period_ns;
    GHashTable *names; /* TickName by its name */

    /* Only the sink uses the rest. */
    uint32_t thread, name;
    int64_t last_begin_ns, last_end_ns;
    bool knows_last_begin;
    const Span *open;
    TickLoop *outer, *outermost;
    GPtrArray *touched;
    SpanLog log;
};

typedef struct Ticks Ticks;
/* The loop's statistics already include the tick. */
typedef void TickHandler(void *context, const TickLoop *loop, const Span *tick);

struct Ticks {
    SpanSink sink;
    const Tables *tables; /* The caller sets this field and the next five before the first span. */
    TickHandler *on_tick;
    void *context;
    int64_t min_duration_ns; /* shorter spans count in the statistics, but stay out of trees */
    uint32_t max_tree_spans;
    /* Each thread's last time, by id. The tables of a finished capture cannot say when a thread ended. */
    const int64_t *thread_ends_ns;

    GPtrArray *loops; /* TickLoop; the caller may sort them */
    uint64_t n_lost;
    bool has_overflowed; /* The limit on loops or on names was reached. */
};

Ticks *ticks_new(void);
void ticks_free(Ticks *ticks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ticks, ticks_free)

bool loop_has_exited(const Ticks *ticks, const TickLoop *loop);
/* Returns the standard deviation of the period. */
double loop_jitter_ns(const TickLoop *loop);
uint64_t loop_n_recent_ticks(const TickLoop *loop);
Lengths loop_recent(const TickLoop *loop, const TickName *name);
/* Returns NULL if no complete span of that name has been counted. */
const TickName *loop_find_name(const TickLoop *loop, uint32_t name);
/* Returns the loop's TickNames, those that took most time in recent ticks first. */
GPtrArray *loop_names_by_time(const TickLoop *loop);
/* Returns the tick and its spans, sorted. Call it from the handler, and free the tree with g_free(). */
SpanTree *loop_cut_tree(const TickLoop *loop, const Span *tick);

static inline bool tick_is_slow(const Span *tick) {
    return tick->tick_budget_ns > 0 && span_length(tick) > tick->tick_budget_ns;
}

static inline bool tick_is_due(const TickLoop *loop) {
    return loop->every > 0 && loop->lengths.count % loop->every == 0;
}

static inline int64_t lengths_mean(const Lengths *lengths) {
    return lengths->sum_ns / (int64_t)MAX(lengths->count, 1);
}
