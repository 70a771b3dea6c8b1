/* The rows of `tracedctl top`, for its screen, for --once and for --json. */
#pragma once

#include "ctl/cli/table.h"
#include "daemon/lib/analysis/live_stats.h"
#include "daemon/lib/capture/filter.h"

#define TOP_GROUPINGS "name|unit|process|thread"
#define TOP_SORTS "name|rate|p50|p99|max|self|lost|worst"

typedef enum TopSort {
    TOP_SORT_NAME,
    TOP_SORT_RATE,
    TOP_SORT_P50,
    TOP_SORT_P99,
    TOP_SORT_MAX,
    TOP_SORT_SELF,
    TOP_SORT_LOST,
    TOP_SORT_WORST,
    N_TOP_SORTS,
} TopSort;

typedef struct Top {
    LiveStats *stats;
    int64_t interval_ns, rolled_ns;
    TopSort sort;
    bool is_cumulative;
    TimeUnit time_unit;
    Filter *filter;
    char *search; /* NULL, or what a shown row's name or group holds, in any letter case */
} Top;

/* Finishes the interval. */
void top_roll(Top *top);
int64_t top_length_ns(const Top *top);
/* Returns the rows to show, in order. */
GPtrArray *top_rows(const Top *top);
Table *top_table(const Top *top, const GPtrArray *rows);
/* Returns text such as "2 processes, 1,200 spans/s, 0 lost". */
char *top_summary(const Top *top);
void top_print(const Top *top, bool as_json, bool is_stream);
/* Makes the table of one instance's spans, after sorting the tree. */
Table *top_tree_table(const Top *top, SpanTree *tree);
