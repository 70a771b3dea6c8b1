#include "ctl/view/top.h"

#include <inttypes.h>
#include <stdio.h>

#include "ctl/cli/cli.h"
#include "ctl/view/loops.h"
#include "ctl/view/result.h"
#include "daemon/lib/report/view.h"
#include "ipc/clock.h"

/* A watermark older than this means that the daemon has had nothing to send. */
#define FRESH_WATERMARK_NS (300 * NS_PER_MS)
#define BAR_WIDTH 20

static const char *const group_names[N_GROUPINGS] = { "", "unit", "process", "thread" };

/* Events come in batches, so rates are steady only if intervals are measured between the batches' times. */
void top_roll(Top *top) {
    int64_t now_ns = monotonic_ns(), watermark_ns = top->stats->watermark_ns;
    bool is_fresh =
        watermark_ns > top->rolled_ns && watermark_ns > now_ns - FRESH_WATERMARK_NS && watermark_ns < now_ns;
    int64_t end_ns = is_fresh ? watermark_ns : now_ns;
    live_stats_roll(top->stats, MAX(end_ns - top->rolled_ns, 1));
    top->rolled_ns = end_ns;
}

static const IntervalStats *top_figures(const Top *top, const LiveRow *row) {
    return top->is_cumulative ? &row->all : &row->last;
}

int64_t top_length_ns(const Top *top) {
    return top->is_cumulative ? top->stats->all_ns : top->stats->last_ns;
}

static double per_second(const Top *top, uint64_t count) {
    return (double)count * NS_PER_S / (double)MAX(top_length_ns(top), 1);
}

static int64_t sort_value(const Top *top, const LiveRow *row) {
    const IntervalStats *figures = top_figures(top, row);
    switch (top->sort) {
    case TOP_SORT_RATE:
        return (int64_t)figures->count;
    case TOP_SORT_P50:
        return histogram_percentile(&figures->lengths, 50);
    case TOP_SORT_P99:
        return histogram_percentile(&figures->lengths, 99);
    case TOP_SORT_MAX:
        return figures->lengths.max;
    case TOP_SORT_SELF:
        return figures->self_ns;
    case TOP_SORT_LOST:
        return (int64_t)figures->n_lost;
    case TOP_SORT_WORST:
        return row->worst_ns;
    default:
        return 0;
    }
}

static int compare_rows(const void *a, const void *b, void *top) {
    const LiveRow *first = *(LiveRow *const *)a, *second = *(LiveRow *const *)b;
    int64_t first_value = sort_value(top, first), second_value = sort_value(top, second);
    if (first_value != second_value)
        return first_value < second_value ? 1 : -1;
    int order = strcmp(first->name, second->name) ?: strcmp(first->group, second->group);
    if (order != 0)
        return order;
    return (int)(first->pid != second->pid ? first->pid - second->pid : first->tid - second->tid);
}

static char *group_label(const LiveRow *row) {
    return row->pid ? g_strdup_printf("%s (%" PRId64 ")", row->group, row->tid ?: row->pid)
                    : g_strdup(row->group);
}

static bool is_shown(const Top *top, const LiveRow *row) {
    Site site = PB__SITE__INIT;
    site.name = (char *)row->name;
    if (row->all.count + row->all.n_lost == 0 || !filter_keeps(top->filter, &site))
        return false;
    if (!top->search)
        return true;
    g_autofree char *group = group_label(row), *text = g_strconcat(row->name, "\n", group, NULL);
    g_autofree char *folded = g_utf8_casefold(text, -1), *wanted = g_utf8_casefold(top->search, -1);
    return strstr(folded, wanted);
}

GPtrArray *top_rows(const Top *top) {
    GPtrArray *rows = g_ptr_array_new();
    for (guint i = 0; i < top->stats->rows->len; i++)
        if (is_shown(top, top->stats->rows->pdata[i]))
            g_ptr_array_add(rows, top->stats->rows->pdata[i]);
    g_ptr_array_sort_with_data(rows, compare_rows, (void *)top);
    return rows;
}

static ShortText format_rate(double rate) {
    ShortText text = format_count((uint64_t)(rate + 0.5));
    if (rate > 0 && rate < 10)
        snprintf(text.text, sizeof(text.text), "%.2g", rate);
    return text;
}

static void add_time(Table *table, const Top *top, bool is_known, int64_t ns) {
    table_add(table, is_known ? STYLE_PLAIN : STYLE_DIM,
              is_known ? format_time(ns, top->time_unit).text : "-");
}

static void add_row(Table *table, const Top *top, const LiveRow *row) {
    const IntervalStats *figures = top_figures(top, row);
    const Histogram *lengths = &figures->lengths;
    Style style = figures->count > 0 ? STYLE_PLAIN : STYLE_DIM;
    double load = view_share(figures->self_ns, top_length_ns(top));
    g_autofree char *group = group_label(row);
    table_add(table, style, row->name);
    table_add(table, STYLE_CYAN, !*group && top->stats->grouping == GROUP_BY_UNIT ? "-" : group);
    table_add(table, style, format_rate(per_second(top, figures->count)).text);
    add_time(table, top, lengths->count > 0, histogram_percentile(lengths, 50));
    add_time(table, top, lengths->count > 0, histogram_percentile(lengths, 99));
    add_time(table, top, lengths->count > 0, lengths->max);
    add_time(table, top, figures->count > 0, figures->self_ns);
    table_add(table, figures->count > 0 ? style_of(view_heat(load)) : STYLE_DIM, format_percent(load).text);
    table_add(table, figures->n_lost > 0 ? STYLE_RED : STYLE_DIM, format_count(figures->n_lost).text);
    add_time(table, top, row->worst, row->worst_ns);
}

/* The column that is sorted by stays, however narrow the terminal. */
Table *top_table(Top *top, const GPtrArray *rows) {
    const Column columns[N_TOP_COLUMNS + 1] = {
        { "name", COLUMN_TEXT },
        { group_names[top->stats->grouping], COLUMN_TEXT },
        { "rate/s" },
        { "p50", .optional = top->sort == TOP_SORT_P50 ? 0 : 2 },
        { "p99" },
        { "max", .optional = top->sort != TOP_SORT_MAX },
        { "self" },
        { "load", .optional = 4 },
        { "lost", .optional = top->sort != TOP_SORT_LOST },
        { "worst", .optional = top->sort == TOP_SORT_WORST ? 0 : 3 },
    };
    Table *table = table_new(memcpy(top->columns, columns, sizeof(columns)));
    for (guint i = 0; i < rows->len; i++)
        add_row(table, top, rows->pdata[i]);
    return table;
}

static IntervalStats sum_rows(const Top *top) {
    IntervalStats sum = { 0 };
    for (guint i = 0; i < top->stats->rows->len; i++) {
        const IntervalStats *figures = top_figures(top, top->stats->rows->pdata[i]);
        sum.count += figures->count;
        sum.n_lost += figures->n_lost;
    }
    return sum;
}

char *top_summary(const Top *top) {
    const Tables *tables = top->stats->tables;
    unsigned n_processes = 0;
    for (uint32_t id = 1; id < tables_n_processes(tables); id++)
        n_processes += tables_process(tables, id)->id == id &&
                       tables_process(tables, id)->ending == PB__PROCESS__ENDING__RUNNING;
    IntervalStats sum = sum_rows(top);
    return g_strdup_printf("%u process%s, %s spans/s, %s lost", n_processes, n_processes == 1 ? "" : "es",
                           format_rate(per_second(top, sum.count)).text, format_count(sum.n_lost).text);
}

void top_print(Top *top) {
    g_autoptr(GPtrArray) rows = top_rows(top);
    g_autoptr(Table) table = top_table(top, rows);
    g_autofree char *summary = top_summary(top);
    if (rows->len > 0)
        table_print(table);
    fflush(stdout);
    cli_say("%s in %s%s", summary, format_duration(top_length_ns(top)).text,
            top->stats->rows->len > 0 ? "" : "; 'tracedctl ps' lists what can be traced");
}

static void put_worst(Json *json, const Top *top, const LiveRow *row) {
    SpanTree *tree = row->worst;
    span_tree_sort(tree);
    json_open_object(json, "worst");
    json_int(json, "begin_ns", tree->spans[0].begin_ns);
    json_int(json, "duration_ns", row->worst_ns);
    json_open_array(json, "spans");
    for (const LoggedSpan *span = tree->spans; span < tree->spans + tree->n_spans; span++) {
        json_open_object(json, NULL);
        logged_span_put_json(json, top->stats->tables, tree, span);
        json_close_object(json);
    }
    json_close_array(json);
    json_uint(json, "spans_not_shown", tree->n_left_out);
    json_close_object(json);
}

static void put_row(Json *json, const Top *top, const LiveRow *row) {
    const IntervalStats *figures = top_figures(top, row);
    json_text(json, "name", row->name);
    if (top->stats->grouping != GROUP_BY_NAME)
        json_text(json, group_names[top->stats->grouping], row->group);
    if (row->pid)
        json_int(json, "pid", row->pid);
    if (row->tid)
        json_int(json, "tid", row->tid);
    json_uint(json, "count", figures->count);
    json_double(json, "rate", per_second(top, figures->count));
    json_int(json, "p50_ns", histogram_percentile(&figures->lengths, 50));
    json_int(json, "p99_ns", histogram_percentile(&figures->lengths, 99));
    json_int(json, "max_ns", figures->lengths.max);
    json_int(json, "self_ns", figures->self_ns);
    json_uint(json, "lost_events", figures->n_lost);
}

/* A stream would repeat the same trees at every line, so only --once has them. */
void top_print_json(const Top *top, bool one_line) {
    g_autoptr(GPtrArray) rows = top_rows(top);
    Json *json = json_begin(one_line);
    json_int(json, "interval_ns", top_length_ns(top));
    json_uint(json, "lost_events", sum_rows(top).n_lost);
    json_open_array(json, "spans");
    for (guint i = 0; i < rows->len; i++) {
        const LiveRow *row = rows->pdata[i];
        json_open_object(json, NULL);
        put_row(json, top, row);
        if (row->worst && !one_line)
            put_worst(json, top, row);
        json_close_object(json);
    }
    json_close_array(json);
    json_end(json);
}

/* Draws a bar that shows where in its root a span lies. */
static ShortText timeline(const LoggedSpan *root, const LoggedSpan *span) {
    double from = view_share(span->begin_ns - root->begin_ns, root->length_ns) * BAR_WIDTH;
    double to = from + view_share(span->length_ns, root->length_ns) * BAR_WIDTH;
    int first = (int)CLAMP(from, 0, BAR_WIDTH - 1), end = (int)CLAMP(to + 0.5, first + 1, BAR_WIDTH);
    ShortText bar = { 0 };
    memset(bar.text, '.', BAR_WIDTH);
    memset(bar.text + first, to - from < 0.5 ? '|' : '#', end - first);
    return bar;
}

Table *top_tree_table(const Top *top, SpanTree *tree) {
    static const Column columns[] = {
        { "span", COLUMN_TEXT },         { "offset", .optional = 1 },   { "length" }, { "self" },
        { "self share", .optional = 2 }, { "timeline", .optional = 3 }, { NULL }
    };
    Table *table = table_new(columns);
    span_tree_sort(tree);
    const LoggedSpan *root = tree->spans;
    for (const LoggedSpan *span = root; span < root + tree->n_spans; span++) {
        double share = view_share(span->self_ns, root->length_ns);
        g_autofree char *name =
            g_strconcat(tables_site(top->stats->tables, span->site)->name, logged_span_suffix(span), NULL);
        table_add_nested(table, style_of(view_heat(share)), span->depth - root->depth, name);
        add_time(table, top, true, span->begin_ns - root->begin_ns);
        add_time(table, top, true, span->length_ns);
        add_time(table, top, true, span->self_ns);
        table_add(table, style_of(view_heat(share)), format_percent(share).text);
        table_add(table, STYLE_CYAN, timeline(root, span).text);
    }
    return table;
}
