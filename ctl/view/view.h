/* A view of `tracedctl report`: it walks the capture and prints text or JSON. */
#pragma once

#include "ctl/json.h"
#include "ctl/view/table.h"
#include "daemon/tree/query.h"
#include "daemon/tree/tally.h"

typedef enum SortKey {
    SORT_TOTAL,
    SORT_SELF,
    SORT_COUNT,
    SORT_MEAN,
    SORT_NAME,
    SORT_FIRST, /* as first seen */
    SORT_MIN,   /* this and the rest need each span's length, so the flat view */
    SORT_MAX,
    SORT_P50,
    SORT_P90,
    SORT_P99,
    SORT_P999,
} SortKey;

typedef struct Report {
    Capture *capture;
    Query query;
    bool json;
    TimeUnit time_unit;
    SortKey sort;
    uint64_t iterations; /* at least 1 */
    uint64_t depth;      /* 0 for no limit */
    double min_percent;
    char *callers;
    bool by_thread, fold_recursion, adjust_overhead, usd_style;
} Report;

typedef bool View(const Report *report, GError **error);
View view_tree, view_flat, view_counters;
__attribute__((weak)) View view_ticks, view_calls;
