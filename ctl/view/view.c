#include "ctl/view/view.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "ctl/cli/cli.h"

#define HOT_SHARE 0.5
#define WARM_SHARE 0.1

int64_t view_per_iteration(const Report *report, int64_t ns) {
    int64_t n = (int64_t)report->iterations;
    return ns / n + (ns % n >= n - n / 2);
}

ShortText view_count(const Report *report, uint64_t count) {
    if (count % report->iterations == 0)
        return format_count(count / report->iterations);
    ShortText result;
    snprintf(result.text, sizeof(result.text), "%.3f", (double)count / (double)report->iterations);
    return result;
}

bool view_scope_cost(const Report *report, double *ret_ns, GError **error) {
    *ret_ns = tables_about(capture_tables(report->capture))->scope_cost_ns;
    if (isfinite(*ret_ns) && *ret_ns > 0)
        return true;
    return fail(error, "%s does not say what a scope cost where it was recorded; leave out --adjust-overhead",
                capture_label(report->capture));
}

static double sort_value(const Tally *tally, SortKey key) {
    switch (key) {
    case SORT_TOTAL:
        return (double)tally->total_ns;
    case SORT_SELF:
        return (double)tally->self_ns;
    case SORT_COUNT:
        return (double)tally->count;
    case SORT_MEAN:
        return (double)tally->total_ns / (double)MAX(tally->count, 1);
    default:
        return 0;
    }
}

int view_compare(const Tally *a, const Tally *b, SortKey key) {
    double first = sort_value(a, key), second = sort_value(b, key);
    return (first < second) - (first > second);
}

double view_share(int64_t part_ns, int64_t whole_ns) {
    return whole_ns > 0 ? (double)part_ns / (double)whole_ns : 0;
}

static void add_time(Table *table, const Report *report, Style style, int64_t ns) {
    table_add(table, ns > 0 ? style : STYLE_DIM,
              format_time(view_per_iteration(report, ns), report->time_unit).text);
}

Style view_heat(double share) {
    return share >= HOT_SHARE ? STYLE_RED : share >= WARM_SHARE ? STYLE_YELLOW : STYLE_PLAIN;
}

void view_add_tally(Table *table, const Report *report, const Tally *tally, int64_t whole_ns) {
    double share = view_share(tally->total_ns, whole_ns);
    add_time(table, report, STYLE_PLAIN, tally->total_ns);
    table_add(table, view_heat(share), format_percent(share).text);
    if (tally->count == 0) {
        table_add(table, STYLE_PLAIN, "");
        table_add(table, STYLE_PLAIN, "");
        return;
    }
    add_time(table, report, view_heat(view_share(tally->self_ns, whole_ns)), tally->self_ns);
    table_add(table, STYLE_PLAIN, view_count(report, tally->count).text);
}

void view_add_states(Table *table, const Report *report, const Tally *tally) {
    const int64_t times[] = { running_time(tally->watched_ns, tally->off_cpu), tally->off_cpu.preempted_ns,
                              tally->off_cpu.blocked_ns };
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
        if (tally->watched_ns > 0)
            add_time(table, report, STYLE_PLAIN, times[i]);
        else
            table_add(table, STYLE_PLAIN, "");
}

static void json_time(Json *json, const Report *report, const char *key, int64_t ns) {
    json_int(json, key, view_per_iteration(report, ns));
}

void view_json_tally(Json *json, const Report *report, const Tally *tally, int64_t whole_ns) {
    json_double(json, "count", (double)tally->count / (double)report->iterations);
    json_time(json, report, "total_ns", tally->total_ns);
    json_time(json, report, "self_ns", tally->self_ns);
    json_double(json, "share", view_share(tally->total_ns, whole_ns));
    json_uint(json, "incomplete_count", tally->n_incomplete);
    if (tally->watched_ns == 0)
        return;
    json_time(json, report, "running_ns", running_time(tally->watched_ns, tally->off_cpu));
    json_time(json, report, "preempted_ns", tally->off_cpu.preempted_ns);
    json_time(json, report, "blocked_ns", tally->off_cpu.blocked_ns);
    json_time(json, report, "self_running_ns", running_time(tally->self_watched_ns, tally->self_off_cpu));
    json_time(json, report, "self_preempted_ns", tally->self_off_cpu.preempted_ns);
    json_time(json, report, "self_blocked_ns", tally->self_off_cpu.blocked_ns);
}

void view_json_thread(Json *json, const Tables *tables, uint32_t thread) {
    const Thread *row = tables_thread(tables, thread);
    json_int(json, "pid", tables_process(tables, row->process)->pid);
    json_int(json, "tid", row->tid);
    json_text(json, "thread", row->name);
}

void view_json_totals(Json *json, const Report *report, const Totals *totals) {
    json_uint(json, "iterations", report->iterations);
    json_time(json, report, "total_ns", totals->span_ns);
    json_time(json, report, "sampled_ns", totals->sampled_ns);
    json_uint(json, "lost_events", totals->n_lost);
    json_uint(json, "incomplete_spans", totals->n_incomplete);
}

void view_say_totals(const Report *report, const Totals *totals) {
    const char *label = capture_label(report->capture);
    fflush(stdout);
    if (totals->n_spans == 0 && totals->n_samples == 0)
        cli_say("found no spans; 'tracedctl info' shows what %s holds", label);
    if (totals->n_lost > 0)
        cli_say("%s %s lost, so counts are too low and the self times around the gaps too high",
                format_count(totals->n_lost).text, totals->n_lost == 1 ? "event was" : "events were");
    if (totals->n_incomplete > 0)
        cli_say("%s %s incomplete: the known part counts in totals, but not in percentiles",
                format_count(totals->n_incomplete).text, totals->n_incomplete == 1 ? "span is" : "spans are");
}

char *view_thread_label(const Tables *tables, uint32_t thread) {
    const Thread *row = tables_thread(tables, thread);
    return g_strdup_printf("%s (%" PRId64 ")", *row->name ? row->name : "thread", row->tid);
}
