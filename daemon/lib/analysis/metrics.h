/*
 * This sink keeps what Prometheus scrapes: for each span name a histogram with fixed buckets, which can be
 * summed over hosts, and for each counter its level. The number of names is bounded, and so are memory and
 * the number of series.
 */
#pragma once

#include "daemon/lib/spans/span.h"

/* The buckets end at 1, 2.5 and 5 times each power of ten from 1 us to 10 s. The last has no end. */
#define N_METRIC_BUCKETS 25
extern const int64_t metric_bucket_ends_ns[N_METRIC_BUCKETS];

#define OTHER_NAMES "(other names)"

/* A span that fired a snapshot. */
typedef struct Exemplar {
    char *snapshot; /* NULL if the bucket has none */
    int64_t length_ns, wall_ns;
} Exemplar;

typedef struct NameMetrics {
    char *name;
    uint64_t counts[N_METRIC_BUCKETS]; /* of the complete spans in each bucket alone */
    double sum_ns;
    uint64_t n_incomplete, n_failed, n_overruns;
    bool is_tick, is_overflow;
    Exemplar exemplars[N_METRIC_BUCKETS];
} NameMetrics;

/* One counter, summed over the processes that have one name. */
typedef struct CounterMetrics {
    char *name, *process;
    GHashTable *parts; /* CounterPart by the process's id */
} CounterMetrics;

typedef struct CounterPart {
    double value;
    bool is_change; /* The level is not known, and the value is the sum of the recorded adds. */
} CounterPart;

typedef struct Metrics {
    SpanSink sink;
    const Tables *tables;
    uint64_t max_names;
    GHashTable *names;    /* NameMetrics by name */
    GHashTable *counters; /* CounterMetrics, as a set */
    uint64_t n_lost;
    uint64_t n_spans_over_limit, n_counter_events_over_limit;

    /* These caches are by site. */
    GPtrArray *site_names, *site_counters;
} Metrics;

/* Spans of further names count under OTHER_NAMES. Further counters are only counted. */
Metrics *metrics_new(uint64_t max_names);
void metrics_free(Metrics *metrics);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Metrics, metrics_free)

/* Call this before the first span and after each change to the tables, which may give an id a new meaning. */
void metrics_use_tables(Metrics *metrics, const Tables *tables);
/* Drops the counters of the processes that have ended; with no tables, those of all. */
void metrics_drop_ended_counters(Metrics *metrics);
/* Makes the span that fired the snapshot, if one did, the exemplar of its bucket. */
void metrics_add_exemplar(Metrics *metrics, const Tables *snapshot_tables, const char *snapshot);
