/* The counters view: each counter's range, and the spans in which it was added to. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "ctl/cli/cli.h"
#include "ctl/view/view.h"
#include "daemon/lib/analysis/counter_summary.h"

static bool is_integer(Amount amount) {
    return fabsl(amount) < 0x1p63L && amount == truncl(amount);
}

static void add_amount(Table *table, Amount amount) {
    if (is_integer(amount))
        table_addf(table, STYLE_PLAIN, "%s%s", amount < 0 ? "-" : "",
                   format_count((uint64_t)fabsl(amount)).text);
    else
        table_addf(table, STYLE_PLAIN, "%.10g", (double)amount);
}

static void json_amount(Json *json, const char *key, Amount amount) {
    if (is_integer(amount))
        json_int(json, key, (int64_t)amount);
    else
        json_double(json, key, (double)amount);
}

static bool is_shown(const Report *report, const Counter *counter, const Charge *charge) {
    const Charge *root = counter->charges->pdata[0];
    if (report->depth > 0 && charge->node->depth > report->depth + report->by_thread)
        return false;
    return !(100 * fabsl(charge->total) < report->min_percent * fabsl(root->total));
}

/* The charges to show. One that is left out takes its descendants with it. */
static GPtrArray *choose_charges(const Report *report, const Counter *counter) {
    GPtrArray *charges = g_ptr_array_new();
    uint32_t max_depth = UINT32_MAX;
    for (guint i = 0; i < counter->charges->len; i++) {
        Charge *charge = counter->charges->pdata[i];
        if (charge->node->depth > max_depth)
            continue;
        bool shown = i == 0 || is_shown(report, counter, charge);
        max_depth = shown ? UINT32_MAX : charge->node->depth;
        if (shown)
            g_ptr_array_add(charges, charge);
    }
    return charges;
}

static char *process_label(const Tables *tables, const Counter *counter) {
    const Process *process = tables_process(tables, counter->process);
    return g_strdup_printf("%s (%" PRId64 ")", *process->name ? process->name : "process", process->pid);
}

static void print_ranges(const CounterSummary *summary) {
    static const Column columns[] = {
        { "final" },
        { "min" },
        { "max" },
        { "updates", .optional = 1 },
        { "process", COLUMN_TEXT, .optional = 2 },
        { "counter", COLUMN_TEXT },
        { NULL },
    };
    const Tables *tables = summary->aggregate->tables;
    g_autoptr(Table) table = table_new(columns);
    for (guint i = 0; i < summary->counters->len; i++) {
        const Counter *counter = summary->counters->pdata[i];
        g_autofree char *process = process_label(tables, counter);
        add_amount(table, counter->final);
        add_amount(table, counter->min);
        add_amount(table, counter->max);
        table_add(table, STYLE_PLAIN, format_count(counter->n_values).text);
        table_add(table, STYLE_DIM, process);
        table_add(table, STYLE_PLAIN, tables_site(tables, counter->name)->name);
    }
    table_print(table);
}

static char *charge_label(const Aggregate *aggregate, const Counter *counter, const Node *node) {
    if (node->kind == NODE_THREAD)
        return view_thread_label(aggregate->tables, node->name);
    if (node->kind != NODE_ROOT)
        return g_strdup(aggregate_name(aggregate, node));
    g_autofree char *process = process_label(aggregate->tables, counter);
    return g_strconcat(tables_site(aggregate->tables, counter->name)->name, " in ", process, NULL);
}

static void print_charges(const Report *report, const CounterSummary *summary) {
    static const Column columns[] = {
        { "added" }, { "self" }, { "adds", .optional = 1 }, { "counter and span", COLUMN_TEXT }, { NULL },
    };
    g_autoptr(Table) table = table_new(columns);
    bool any = false;
    for (guint i = 0; i < summary->counters->len; i++) {
        const Counter *counter = summary->counters->pdata[i];
        g_autoptr(GPtrArray) charges = choose_charges(report, counter);
        for (guint j = 0; j < charges->len; j++, any = true) {
            const Charge *charge = charges->pdata[j];
            g_autofree char *label = charge_label(summary->aggregate, counter, charge->node);
            add_amount(table, charge->total / report->iterations);
            add_amount(table, charge->self / report->iterations);
            table_add(table, STYLE_PLAIN, view_count(report, charge->n_adds).text);
            table_add_nested(table, j == 0 ? STYLE_CYAN : STYLE_PLAIN, charge->node->depth, label);
        }
    }
    if (any) {
        putchar('\n');
        table_print(table);
    }
}

static void json_charges(Json *json, const Report *report, const Aggregate *aggregate,
                         const Counter *counter) {
    g_autoptr(GPtrArray) charges = choose_charges(report, counter);
    const Charge *root = charges->len > 0 ? charges->pdata[0] : &(Charge){ 0 };
    json_amount(json, "added", root->total / report->iterations);
    json_open_array(json, "spans");
    for (guint i = 1; i < charges->len; i++) {
        const Charge *charge = charges->pdata[i];
        json_open_object(json, NULL);
        json_text(json, "name", aggregate_name(aggregate, charge->node));
        json_uint(json, "depth", charge->node->depth - 1);
        if (charge->node->kind == NODE_THREAD)
            view_json_thread(json, aggregate->tables, charge->node->name);
        json_amount(json, "added", charge->total / report->iterations);
        json_amount(json, "self_added", charge->self / report->iterations);
        json_amount(json, "adds", (Amount)charge->n_adds / report->iterations);
        json_close_object(json);
    }
    json_close_array(json);
}

static void print_json(const Report *report, const CounterSummary *summary) {
    const Tables *tables = summary->aggregate->tables;
    Json *json = json_begin(false);
    json_uint(json, "iterations", report->iterations);
    json_uint(json, "lost_events", summary->aggregate->totals.n_lost);
    json_open_array(json, "counters");
    for (guint i = 0; i < summary->counters->len; i++) {
        const Counter *counter = summary->counters->pdata[i];
        json_open_object(json, NULL);
        json_text(json, "name", tables_site(tables, counter->name)->name);
        json_int(json, "pid", tables_process(tables, counter->process)->pid);
        json_text(json, "process", tables_process(tables, counter->process)->name);
        json_amount(json, "final", counter->final);
        json_amount(json, "min", counter->min);
        json_amount(json, "max", counter->max);
        json_uint(json, "updates", counter->n_values);
        json_charges(json, report, summary->aggregate, counter);
        json_close_object(json);
    }
    json_close_array(json);
    json_end(json);
}

static int compare_names(const void *first, const void *second, void *tables) {
    return strcmp(tables_site(tables, (*(Counter *const *)first)->name)->name,
                  tables_site(tables, (*(Counter *const *)second)->name)->name);
}

bool view_counters(const Report *report, GError **error) {
    const Tables *tables = capture_tables(report->capture);
    g_autoptr(CounterSummary) summary = counter_summary_new(tables, report->by_thread);
    if (!query_walk(&report->query, report->capture, &summary->sink, error))
        return false;
    counter_summary_finish(summary);
    g_ptr_array_sort_with_data(summary->counters, compare_names, (void *)tables);

    if (report->json) {
        print_json(report, summary);
    } else if (summary->counters->len > 0) {
        print_ranges(summary);
        print_charges(report, summary);
    }
    fflush(stdout);
    if (summary->counters->len == 0)
        cli_say("found no counters in %s", capture_label(report->capture));
    if (summary->aggregate->totals.n_lost > 0)
        cli_say("the capture lost events (%s), so sums may be too low",
                format_count(summary->aggregate->totals.n_lost).text);
    return true;
}
