/*
 * The flat table is a sink that keeps statistics by name. A span inside another of its name adds to the count
 * and the self time, but not to the total. Synthetic threads are left out. The sink uses span->user only when
 * it adjusts for overhead.
 */
#pragma once

#include "daemon/lib/analysis/tally.h"

typedef struct FlatRow {
    Tally tally;
    Histogram lengths; /* of the complete spans */
    uint32_t name;     /* a tables_name_id() */
    uint32_t n_open;   /* Only the sink uses this. */
    uint32_t slowest_thread;
    int64_t slowest_begin_ns;
    uint64_t slowest_order, first_seen; /* These values of Span.order break ties. */
    Tally sampled;                      /* the stacks that hold a frame of this name */
    uint64_t last_sample;               /* Only the sink uses this. */
} FlatRow;

typedef struct Flat {
    SpanSink sink;
    const Tables *tables;
    GPtrArray *rows; /* FlatRow, in first-seen order; the caller may sort them */
    Totals totals;   /* after flat_finish() */
} Flat;

Flat *flat_new(const Tables *tables);
void flat_free(Flat *flat);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flat, flat_free)

/* Takes this cost off a span for each span inside it. Call it before the walk. */
void flat_adjust_overhead(Flat *flat, double scope_cost_ns);
/* Sums up the totals. It may be called again after more spans. */
void flat_finish(Flat *flat);

/* Finds a row by a tables_name_id(), or returns NULL if the name was not seen. */
FlatRow *flat_find(const Flat *flat, uint32_t name);
const char *flat_name(const Flat *flat, const FlatRow *row);
