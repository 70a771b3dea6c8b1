#include "ctl/view/loops.h"

#include <inttypes.h>
#include <stdio.h>

#include "ctl/cli/cli.h"
#include "ctl/view/result.h"
#include "daemon/lib/analysis/tick_text.h"
#include "daemon/lib/base/limit.h"
#include "daemon/lib/capture/wall_clock.h"

static int compare_loops(const void *a, const void *b) {
    const Ticker *first = &(*(TickLoop *const *)a)->who, *second = &(*(TickLoop *const *)b)->who;
    if (first->pid != second->pid)
        return first->pid < second->pid ? -1 : 1;
    if (first->tid != second->tid)
        return first->tid < second->tid ? -1 : 1;
    return strcmp(first->tick, second->tick);
}

GPtrArray *loops_in_order(const Ticks *ticks) {
    GPtrArray *loops = g_ptr_array_new();
    for (guint i = 0; i < ticks->loops->len; i++)
        if (((TickLoop *)ticks->loops->pdata[i])->lengths.count > 0)
            g_ptr_array_add(loops, ticks->loops->pdata[i]);
    g_ptr_array_sort(loops, compare_loops);
    return loops;
}

/* The JSON has 0 for a setting that is off, and people read a dash. */
static void add_setting(Row *row, const char *key, CellType type, int64_t value) {
    row_add(row, key, type, value);
    if (value <= 0)
        row_add_label(row, key, EMPHASIS_DIM, "-");
}

static void add_identity(Row *row, const TickLoop *loop) {
    const Ticker *who = &loop->who;
    row_add_text(row, "tick", who->tick)->emphasis = EMPHASIS_STRONG;
    row_add_text(row, "thread", who->thread);
    row_add(row, "tid", CELL_ID, who->tid);
    row_add_text(row, "process", who->process);
    row_add_label(row, "process", EMPHASIS_NONE,
                  result_printf(row->result, "%s (%" PRId64 ")", who->process, who->pid));
    row_add(row, "pid", CELL_ID, who->pid);
    row_add_text(row, "unit", who->service);
    add_setting(row, "budget_ns", CELL_DURATION, loop->budget_ns);
    add_setting(row, "every", CELL_COUNT, loop->every);
}

static void add_lengths(Row *row, Lengths lengths) {
    row_add(row, "min_ns", CELL_DURATION, lengths.min_ns);
    row_add(row, "mean_ns", CELL_DURATION, lengths_mean(&lengths));
    row_add(row, "max_ns", CELL_DURATION, lengths.max_ns);
    row_add(row, "count", CELL_COUNT, (int64_t)lengths.count);
}

static void add_history(Row *row, const TickLoop *loop, const TickName *name) {
    add_lengths(row_add_row(row, "recent"), name ? loop_recent(loop, name) : (Lengths){ 0 });
    add_lengths(row_add_row(row, "lifetime"), name ? name->lifetime : (Lengths){ 0 });
}

static void add_names(Row *parent, const Tables *tables, const TickLoop *loop) {
    g_autoptr(GPtrArray) names = loop_names_by_time(loop);
    int64_t n_ticks = (int64_t)loop_n_recent_ticks(loop);
    row_add(parent, "recent_ticks", CELL_COUNT, n_ticks);
    RowList *list = row_add_list(parent, "per_tick");
    for (guint i = 0; i < names->len; i++) {
        const TickName *name = names->pdata[i];
        Lengths recent = loop_recent(loop, name);
        Row *row = result_add_row(parent->result, list, NULL);
        row_add_text(row, "name", tables_site(tables, name->name)->name);
        row_add(row, "total_ns", CELL_DURATION, recent.outermost_ns / n_ticks);
        row_add_real(row, "count", CELL_REAL, (double)recent.count / (double)n_ticks);
        add_history(row, loop, name);
    }
}

static void add_time_if(Row *row, const char *key, bool is_known, double ns) {
    if (is_known)
        row_add(row, key, CELL_DURATION, (int64_t)(ns + 0.5));
    else
        row_add(row, key, CELL_UNKNOWN, 0)->emphasis = EMPHASIS_DIM;
}

static void fill_loop(Row *row, const Ticks *ticks, const TickLoop *loop) {
    bool has_exited = loop_has_exited(ticks, loop);
    add_identity(row, loop);
    row_add(row, "count", CELL_COUNT, (int64_t)loop->lengths.count);
    row_add(row, "overruns", CELL_COUNT, (int64_t)loop->n_overruns)->emphasis =
        loop->n_overruns ? EMPHASIS_HOT : EMPHASIS_NONE;
    row_add(row, "mean_ns", CELL_DURATION, (int64_t)histogram_mean(&loop->lengths));
    row_add(row, "p99_ns", CELL_DURATION, histogram_percentile(&loop->lengths, 99));
    row_add(row, "max_ns", CELL_DURATION, loop->lengths.max);
    add_time_if(row, "period_ns", loop->n_periods > 0, loop->mean_period_ns);
    add_time_if(row, "max_period_ns", loop->n_periods > 0, (double)loop->max_period_ns);
    add_time_if(row, "jitter_ns", loop->n_periods > 1, loop_jitter_ns(loop));
    row_add(row, "exited", CELL_BOOL, has_exited);
    row_add_label(row, "exited", has_exited ? EMPHASIS_WARM : EMPHASIS_NONE, has_exited ? "exited" : "live");
    row_add(row, "restarts", CELL_COUNT, (int64_t)loop->n_restarts);
    add_names(row, ticks->tables, loop);
}

void loops_fill(Result *result, const Ticks *ticks, const GPtrArray *loops) {
    static const Field fields[] = {
        { "#", "index" },
        { "tick", "tick", .is_text = true },
        { "thread", "thread", .is_text = true },
        { "tid", "tid", 1 },
        { "process", "process", 2, .is_text = true },
        { "budget", "budget_ns" },
        { "every", "every" },
        { "count", "count" },
        { "over", "overruns" },
        { "mean", "mean_ns", 4 },
        { "max", "max_ns", 3 },
        { "period", "period_ns" },
        { "jitter", "jitter_ns" },
        { "state", "exited", .is_text = true },
        { NULL },
    };
    RowList *list = row_add_list(result->root, "loops"), *table = result_add_table(result, fields);
    for (guint i = 0; i < loops->len; i++) {
        Row *row = result_add_row(result, list, table);
        row_add(row, "index", CELL_ID, i + 1);
        fill_loop(row, ticks, loops->pdata[i]);
    }
    row_add(result->root, "lost_events", CELL_COUNT, (int64_t)ticks->n_lost);
}

void logged_span_fill(Row *row, const Tables *tables, const SpanTree *tree, const LoggedSpan *span) {
    row_add_text(row, "name", tables_site(tables, span->site)->name);
    row_add(row, "depth", CELL_ID, span->depth - tree->spans[0].depth);
    row_add(row, "offset_ns", CELL_DURATION, span->begin_ns - tree->spans[0].begin_ns);
    row_add(row, "duration_ns", CELL_DURATION, span->length_ns);
    row_add(row, "self_ns", CELL_DURATION, span->self_ns);
    row_add(row, "incomplete", CELL_BOOL, (span->flags & SPAN_INCOMPLETE) != 0);
}

void tick_put_json(Json *json, const Ticks *ticks, const TickLoop *loop, const Span *tick) {
    g_autofree char *time = wall_clock_text(ticks->tables, tick->begin_ns);
    g_autofree SpanTree *tree = loop_cut_tree(loop, tick);
    g_autoptr(Result) result = result_new();
    Row *root = result->root;
    add_identity(root, loop);
    row_add(root, "number", CELL_COUNT, (int64_t)loop->lengths.count);
    row_add_text(root, "time", time);
    row_add(root, "begin_ns", CELL_ID, tick->begin_ns);
    row_add(root, "duration_ns", CELL_DURATION, span_length(tick));
    row_add(root, "slow", CELL_BOOL, tick_is_slow(tick));
    row_add(root, "due", CELL_BOOL, tick_is_due(loop));
    RowList *spans = row_add_list(root, "spans");
    for (const LoggedSpan *span = tree->spans; span < tree->spans + tree->n_spans; span++) {
        Row *row = result_add_row(result, spans, NULL);
        logged_span_fill(row, ticks->tables, tree, span);
        add_history(row, loop, loop_find_name(loop, tables_name_id(ticks->tables, span->site)));
    }
    row_add(root, "spans_not_shown", CELL_COUNT, (int64_t)tree->n_left_out);
    add_names(root, ticks->tables, loop);
    row_put_json(json, root);
}

static int64_t unit_ns(TimeUnit unit) {
    static const int64_t sizes[] = { [TIME_UNIT_AUTO] = NS_PER_MS,
                                     [TIME_UNIT_NS] = 1,
                                     [TIME_UNIT_US] = NS_PER_US,
                                     [TIME_UNIT_MS] = NS_PER_MS,
                                     [TIME_UNIT_S] = NS_PER_S };
    return sizes[unit];
}

void tick_print(const Ticks *ticks, const TickLoop *loop, const Span *tick, TimeUnit unit) {
    g_autoptr(GString) text = g_string_new(NULL);
    tick_append_text(text, ticks->tables, loop, tick, unit_ns(unit));
    int headline_length = (int)strcspn(text->str, "\n");
    Style style = tick_is_slow(tick) ? STYLE_RED : STYLE_BOLD;
    printf("%s%.*s%s%s\n", style_on(style), headline_length, text->str, style_off(style),
           text->str + headline_length);
}

void ticks_say_caveats(const Ticks *ticks) {
    fflush(stdout);
    if (ticks->n_lost > 0)
        cli_say("events were lost (%s), so counts are too low", format_count(ticks->n_lost).text);
    if (ticks->has_overflowed)
        cli_say(
            "there are more than %s loops or %s names in them, so some are left out; narrow it with --pid "
            "or --unit, or raise --max-loops or --max-loop-names",
            format_count(limits.loops).text, format_count(limits.loop_names).text);
}

void loops_print_names(const Ticks *ticks, const GPtrArray *loops, TimeUnit unit) {
    for (guint i = 0; i < loops->len; i++) {
        const TickLoop *loop = loops->pdata[i];
        g_autofree char *who = ticker_text(&loop->who);
        g_autoptr(GString) text = g_string_new(NULL);
        loop_append_names(text, ticks->tables, loop, unit_ns(unit), UINT32_MAX);
        printf("%sLoop %u: %s%s\n%s\n", style_on(STYLE_BOLD), i + 1, who, style_off(STYLE_BOLD), text->str);
    }
}
