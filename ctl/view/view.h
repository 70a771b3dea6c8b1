/* A view of `tracedctl report`: it walks the capture and prints text or JSON. */
#pragma once

#include "ctl/cli/json.h"
#include "ctl/cli/table.h"
#include "daemon/lib/analysis/tally.h"
#include "daemon/lib/spans/query.h"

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
View view_tree, view_flat, view_counters, view_ticks, view_calls;

/* The figures of one iteration. */
int64_t view_per_iteration(const Report *report, int64_t ns);
ShortText view_count(const Report *report, uint64_t count);

/* Fails for a capture that does not say what a scope cost. */
bool view_scope_cost(const Report *report, double *ret_ns, GError **error);
/* Largest first, for the keys up to SORT_MEAN; 0 for the others. */
int view_compare(const Tally *a, const Tally *b, SortKey key);
double view_share(int64_t part_ns, int64_t whole_ns);
/* The colour of a share of the time. */
Style view_heat(double share);

/* Adds the cells of TALLY_COLUMNS, or of STATE_COLUMNS, which stay empty where the scheduler was not watched.
 */
// clang-format off
#define TALLY_COLUMNS(count_title) { "total" }, { "share", .optional = 1 }, { "self" }, { count_title }
#define STATE_COLUMNS { "running", .optional = 4 }, { "preempted", .optional = 2 }, { "blocked", .optional = 2 }
// clang-format on
void view_add_tally(Table *table, const Report *report, const Tally *tally, int64_t whole_ns);
void view_add_states(Table *table, const Report *report, const Tally *tally);

void view_json_tally(Json *json, const Report *report, const Tally *tally, int64_t whole_ns);
/* "pid", "tid" and "thread". */
void view_json_thread(Json *json, const Tables *tables, uint32_t thread);
void view_json_totals(Json *json, const Report *report, const Totals *totals);
/* Tells on standard error of loss, of incomplete spans, and of there being nothing to show. */
void view_say_totals(const Report *report, const Totals *totals);
/* "worker (1234)" */
char *view_thread_label(const Tables *tables, uint32_t thread);
