/* Which part of a capture a verb looks at, and the walk that streams that part into a sink. */
#pragma once

#include "daemon/capture/capture.h"
#include "daemon/capture/option.h"
#include "daemon/tree/span.h"

/* All zeroes selects everything. */
typedef struct Query {
    char *from, *to; /* offsets from the capture's start, or times of day */
    GPtrArray *pids, *threads, *units, *categories, *filters;
    int64_t min_duration_ns;
    bool slow_ticks;
} Query;

extern const Option query_options[];
void query_clear(Query *query);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Query, query_clear)

/* May be called many times on one capture. Damage is no failure: it is skipped and added to the warnings. */
bool query_walk(const Query *query, Capture *capture, SpanSink *sink, GError **error);
