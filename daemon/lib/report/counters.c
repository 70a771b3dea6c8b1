/* The counters view: each counter's range, and the spans in which it was added to. */
#include <inttypes.h>
#include <math.h>

#include "daemon/lib/analysis/counter_summary.h"
#include "daemon/lib/report/view.h"

typedef struct CounterListing {
    const Report *report;
    Result *result;
    const Aggregate *aggregate;
    RowList *charges; /* the second table, which is made for the first counter that was added to */
} CounterListing;

static const Field range_fields[] = {
    { "final", "final" },
    { "min", "min" },
    { "max", "max" },
    { "updates", "updates", 1 },
    { "process", "process", 2, .is_text = true },
    { "counter", "name", .is_text = true },
    { NULL },
};
static const Field charge_fields[] = {
    { "added", "added" },
    { "self", "self_added" },
    { "adds", "adds", 1 },
    { "counter and span", "name", .is_text = true },
    { NULL },
};

static void add_amount(Row *row, const char *key, Amount amount) {
    if (amount >= -0x1p63L && amount < 0x1p63L && amount == truncl(amount))
        row_add(row, key, CELL_AMOUNT, (int64_t)amount);
    else
        row_add_real(row, key, CELL_REAL, (double)amount);
}

static bool is_shown(const Report *report, const Counter *counter, const CounterShare *charge) {
    const CounterShare *root = counter->charges->pdata[0];
    if (report->depth > 0 && charge->node->depth > report->depth + report->by_thread)
        return false;
    return !(100 * fabsl(charge->total) < report->min_percent * fabsl(root->total));
}

/* The root's row heads the counter's part of the table. In the JSON, the counter's own row has its total. */
static void add_charge(const CounterListing *listing, RowList *spans, const CounterShare *charge,
                       const char *heading) {
    const Node *node = charge->node;
    const Tables *tables = listing->aggregate->tables;
    Row *row = result_add_row(listing->result, node->kind == NODE_ROOT ? NULL : spans, listing->charges);
    if (node->kind == NODE_ROOT)
        row_add_label(row, "name", EMPHASIS_HEADING, heading);
    else
        row_add_text(row, "name", aggregate_name(listing->aggregate, node))->depth = node->depth;
    row_add(row, "depth", CELL_ID, (int64_t)node->depth - 1);
    if (node->kind == NODE_THREAD) {
        g_autofree char *label = view_thread_label(tables, node->name);
        row_add_label(row, "name", EMPHASIS_NONE, label)->depth = node->depth;
        view_add_thread(row, tables, node->name);
    }
    add_amount(row, "added", charge->total / listing->report->iterations);
    add_amount(row, "self_added", charge->self / listing->report->iterations);
    view_add_count(row, listing->report, "adds", charge->n_adds);
}

/* A charge that is left out takes its descendants with it. */
static void add_charges(CounterListing *listing, Row *row, const Counter *counter, const char *heading) {
    bool has_adds = counter->charges->len > 0;
    Amount added = has_adds ? ((CounterShare *)counter->charges->pdata[0])->total : 0;
    add_amount(row, "added", added / listing->report->iterations);
    RowList *spans = row_add_list(row, "spans");
    if (has_adds && !listing->charges)
        listing->charges = result_add_table(listing->result, charge_fields);

    uint32_t max_depth = UINT32_MAX;
    for (guint i = 0; i < counter->charges->len; i++) {
        const CounterShare *charge = counter->charges->pdata[i];
        if (charge->node->depth > max_depth)
            continue;
        bool shown = i == 0 || is_shown(listing->report, counter, charge);
        max_depth = shown ? UINT32_MAX : charge->node->depth;
        if (shown)
            add_charge(listing, spans, charge, heading);
    }
}

static void fill_row(CounterListing *listing, Row *row, const Counter *counter) {
    const Process *process = tables_process(listing->aggregate->tables, counter->process);
    const char *name = tables_site(listing->aggregate->tables, counter->name)->name;
    const char *label = result_printf(row->result, "%s (%" PRId64 ")",
                                      *process->name ? process->name : "process", process->pid);
    row_add_text(row, "name", name);
    if (counter->is_change)
        row_add_label(row, "name", EMPHASIS_NONE, result_printf(row->result, "%s (change)", name));
    row_add(row, "pid", CELL_ID, process->pid);
    row_add_text(row, "process", process->name);
    row_add_label(row, "process", EMPHASIS_DIM, label);
    add_amount(row, "final", counter->final);
    add_amount(row, "min", counter->min);
    add_amount(row, "max", counter->max);
    row_add(row, "is_change", CELL_BOOL, counter->is_change);
    row_add(row, "updates", CELL_COUNT, (int64_t)counter->n_values);
    add_charges(listing, row, counter, result_printf(row->result, "%s in %s", name, label));
}

static int compare_names(const void *first, const void *second, void *tables) {
    return strcmp(tables_site(tables, (*(Counter *const *)first)->name)->name,
                  tables_site(tables, (*(Counter *const *)second)->name)->name);
}

static bool run(const Report *report, Result *result, GError **error) {
    const Tables *tables = capture_tables(report->capture);
    g_autoptr(CounterSummary) summary = counter_summary_new(tables, report->by_thread);
    if (!query_walk(&report->query, report->capture, &summary->sink, error))
        return false;
    counter_summary_finish(summary);
    g_ptr_array_sort_with_data(summary->counters, compare_names, (void *)tables);

    uint64_t n_lost = summary->aggregate->totals.n_lost;
    row_add(result->root, "iterations", CELL_COUNT, (int64_t)report->iterations);
    row_add(result->root, "lost_events", CELL_COUNT, (int64_t)n_lost);
    RowList *list = row_add_list(result->root, "counters"), *ranges = result_add_table(result, range_fields);
    CounterListing listing = { report, result, summary->aggregate };
    for (guint i = 0; i < summary->counters->len; i++)
        fill_row(&listing, result_add_row(result, list, ranges), summary->counters->pdata[i]);

    if (summary->counters->len == 0)
        result_warn(result, "found no counters in %s", capture_label(report->capture));
    if (n_lost > 0)
        result_warn(result, "the capture lost events (%s), so sums may be too low",
                    format_count(n_lost).text);
    return true;
}

const View view_counters = { .name = "counters",
                             .options = "by-thread depth min-percent iterations sort=name",
                             .run = run };
