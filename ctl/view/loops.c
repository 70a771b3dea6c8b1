#include "ctl/view/loops.h"

#include <inttypes.h>
#include <stdio.h>

#include "ctl/cli/cli.h"
#include "ctl/cli/table.h"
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

static void add_time_if(Table *table, bool is_known, double ns, TimeUnit unit) {
    table_add(table, is_known ? STYLE_PLAIN : STYLE_DIM,
              is_known ? format_time((int64_t)ns, unit).text : "-");
}

static void add_loop(Table *table, const Ticks *ticks, const TickLoop *loop, TimeUnit unit) {
    table_add(table, STYLE_BOLD, loop->who.tick);
    table_add(table, STYLE_PLAIN, loop->who.thread);
    table_addf(table, STYLE_PLAIN, "%" PRId64, loop->who.tid);
    table_addf(table, STYLE_PLAIN, "%s (%" PRId64 ")", loop->who.process, loop->who.pid);
    add_time_if(table, loop->budget_ns > 0, (double)loop->budget_ns, unit);
    table_add(table, loop->every ? STYLE_PLAIN : STYLE_DIM,
              loop->every ? format_count(loop->every).text : "-");
    table_add(table, STYLE_PLAIN, format_count(loop->lengths.count).text);
    table_add(table, loop->n_overruns ? STYLE_RED : STYLE_PLAIN, format_count(loop->n_overruns).text);
    add_time_if(table, true, histogram_mean(&loop->lengths), unit);
    add_time_if(table, true, (double)loop->lengths.max, unit);
    add_time_if(table, loop->n_periods > 0, loop->mean_period_ns, unit);
    add_time_if(table, loop->n_periods > 1, loop_jitter_ns(loop), unit);
    bool has_exited = loop_has_exited(ticks, loop);
    table_add(table, has_exited ? STYLE_YELLOW : STYLE_PLAIN, has_exited ? "exited" : "live");
}

void loops_print(const Ticks *ticks, const GPtrArray *loops, TimeUnit unit) {
    static const Column columns[] = {
        { "#" },
        { "tick", COLUMN_TEXT },
        { "thread", COLUMN_TEXT },
        { "tid", .optional = 1 },
        { "process", COLUMN_TEXT, 2 },
        { "budget" },
        { "every" },
        { "count" },
        { "over" },
        { "mean", .optional = 4 },
        { "max", .optional = 3 },
        { "period" },
        { "jitter" },
        { "state", COLUMN_TEXT },
        { NULL },
    };
    g_autoptr(Table) table = table_new(columns);
    for (guint i = 0; i < loops->len; i++) {
        table_addf(table, STYLE_PLAIN, "%u", i + 1);
        add_loop(table, ticks, loops->pdata[i], unit);
    }
    table_print(table);
}

static void put_loop(Json *json, const TickLoop *loop) {
    json_text(json, "tick", loop->who.tick);
    json_text(json, "thread", loop->who.thread);
    json_int(json, "tid", loop->who.tid);
    json_text(json, "process", loop->who.process);
    json_int(json, "pid", loop->who.pid);
    json_text(json, "unit", loop->who.service);
    json_int(json, "budget_ns", loop->budget_ns);
    json_uint(json, "every", loop->every);
}

static void put_lengths(Json *json, const char *key, Lengths lengths) {
    json_open_object(json, key);
    json_int(json, "min_ns", lengths.min_ns);
    json_int(json, "mean_ns", lengths_mean(&lengths));
    json_int(json, "max_ns", lengths.max_ns);
    json_uint(json, "count", lengths.count);
    json_close_object(json);
}

static void put_history(Json *json, const TickLoop *loop, const TickName *name) {
    put_lengths(json, "recent", name ? loop_recent(loop, name) : (Lengths){ 0 });
    put_lengths(json, "lifetime", name ? name->lifetime : (Lengths){ 0 });
}

static void put_names(Json *json, const Tables *tables, const TickLoop *loop) {
    g_autoptr(GPtrArray) names = loop_names_by_time(loop);
    uint64_t n_ticks = loop_n_recent_ticks(loop);
    json_uint(json, "recent_ticks", n_ticks);
    json_open_array(json, "per_tick");
    for (guint i = 0; i < names->len; i++) {
        const TickName *name = names->pdata[i];
        Lengths recent = loop_recent(loop, name);
        json_open_object(json, NULL);
        json_text(json, "name", tables_site(tables, name->name)->name);
        json_int(json, "total_ns", recent.outermost_ns / (int64_t)n_ticks);
        json_double(json, "count", (double)recent.count / (double)n_ticks);
        put_history(json, loop, name);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_time_if(Json *json, const char *key, bool is_known, double ns) {
    if (is_known)
        json_int(json, key, (int64_t)(ns + 0.5));
    else
        json_text(json, key, NULL);
}

void loops_put_json(Json *json, const Ticks *ticks, const GPtrArray *loops) {
    json_open_array(json, "loops");
    for (guint i = 0; i < loops->len; i++) {
        const TickLoop *loop = loops->pdata[i];
        json_open_object(json, NULL);
        json_uint(json, "index", i + 1);
        put_loop(json, loop);
        json_uint(json, "count", loop->lengths.count);
        json_uint(json, "overruns", loop->n_overruns);
        json_int(json, "mean_ns", (int64_t)histogram_mean(&loop->lengths));
        json_int(json, "p99_ns", histogram_percentile(&loop->lengths, 99));
        json_int(json, "max_ns", loop->lengths.max);
        put_time_if(json, "period_ns", loop->n_periods > 0, loop->mean_period_ns);
        put_time_if(json, "max_period_ns", loop->n_periods > 0, (double)loop->max_period_ns);
        put_time_if(json, "jitter_ns", loop->n_periods > 1, loop_jitter_ns(loop));
        json_bool(json, "exited", loop_has_exited(ticks, loop));
        json_uint(json, "restarts", loop->n_restarts);
        put_names(json, ticks->tables, loop);
        json_close_object(json);
    }
    json_close_array(json);
    json_uint(json, "lost_events", ticks->n_lost);
}

void logged_span_put_json(Json *json, const Tables *tables, const SpanTree *tree, const LoggedSpan *span) {
    json_text(json, "name", tables_site(tables, span->site)->name);
    json_uint(json, "depth", span->depth - tree->spans[0].depth);
    json_int(json, "offset_ns", span->begin_ns - tree->spans[0].begin_ns);
    json_int(json, "duration_ns", span->length_ns);
    json_int(json, "self_ns", span->self_ns);
    json_bool(json, "incomplete", span->flags & SPAN_INCOMPLETE);
}

void tick_put_json(Json *json, const Ticks *ticks, const TickLoop *loop, const Span *tick) {
    g_autofree char *time = wall_clock_text(ticks->tables, tick->begin_ns);
    g_autofree SpanTree *tree = loop_cut_tree(loop, tick);
    put_loop(json, loop);
    json_uint(json, "number", loop->lengths.count);
    json_text(json, "time", time);
    json_int(json, "begin_ns", tick->begin_ns);
    json_int(json, "duration_ns", span_length(tick));
    json_bool(json, "slow", tick_is_slow(tick));
    json_bool(json, "due", tick_is_due(loop));
    json_open_array(json, "spans");
    for (const LoggedSpan *span = tree->spans; span < tree->spans + tree->n_spans; span++) {
        json_open_object(json, NULL);
        logged_span_put_json(json, ticks->tables, tree, span);
        put_history(json, loop, loop_find_name(loop, tables_name_id(ticks->tables, span->site)));
        json_close_object(json);
    }
    json_close_array(json);
    json_uint(json, "spans_not_shown", tree->n_left_out);
    put_names(json, ticks->tables, loop);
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

void loops_print_in_full(const Ticks *ticks, const GPtrArray *loops, TimeUnit unit) {
    for (guint i = 0; i < loops->len; i++) {
        const TickLoop *loop = loops->pdata[i];
        g_autofree char *who = ticker_text(&loop->who);
        g_autoptr(GString) text = g_string_new(NULL);
        loop_append_names(text, ticks->tables, loop, unit_ns(unit), UINT32_MAX);
        printf("%sLoop %u: %s%s\n%s\n", style_on(STYLE_BOLD), i + 1, who, style_off(STYLE_BOLD), text->str);
    }
    loops_print(ticks, loops, unit);
}
