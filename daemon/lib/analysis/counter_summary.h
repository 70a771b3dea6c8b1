/* A sink that sums up each counter, and charges its adds to the call paths that they happened in. */
#pragma once

#include "daemon/lib/analysis/aggregate.h"

/* On x86-64 and aarch64, this type holds every 64-bit integer and every double exactly. */
typedef long double Amount;

typedef struct CounterShare CounterShare;
struct CounterShare {
    const Node *node;
    CounterShare *parent;
    Amount self, total;
    uint64_t n_adds; /* in the node itself */
};

typedef struct Counter {
    uint32_t process, name;
    uint64_t n_values;
    Amount final, min, max;
    bool is_change; /* The final level is unknown, so the three figures are sums of the recorded adds. */
    Amount ranges[2]
                 [2]; /* Only the sink uses these: the lowest and highest level, and the same of changes. */
    /* Parents come first. The first charge is the root's, whose `self` was added outside any span. */
    GPtrArray *charges;
    GHashTable *charge_by_node;
} Counter;

typedef struct CounterSummary {
    SpanSink sink;
    Aggregate *aggregate;
    GPtrArray *counters; /* in first-seen order */
    GHashTable *by_name;
} CounterSummary;

CounterSummary *counter_summary_new(const Tables *tables, bool by_thread);
void counter_summary_free(CounterSummary *summary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CounterSummary, counter_summary_free)

/* Sums the totals, and puts each counter's charges in the order of the tree. Call it once, after the walk. */
void counter_summary_finish(CounterSummary *summary);
