/* The calls view: library calls by name, as in RCP's API summary, and those that failed by error code. */
#include <math.h>
#include <stdio.h>

#include "ctl/cli/cli.h"
#include "ctl/view/view.h"
#include "daemon/lib/analysis/call_text.h"

/* Which call it was: the thread's nth, from 0, as an .atp file lists them. */
typedef struct Extreme {
    uint32_t thread;
    uint64_t index;
} Extreme;

typedef struct Failure {
    const struct Row *row;
    uint64_t count;
    char code[];
} Failure;

typedef struct Row {
    const Site *site;
    Tally tally;
    Histogram lengths; /* of the complete calls that took any time */
    Extreme slowest, fastest;
    uint64_t n_failed;
    GHashTable *failures; /* by code */
} Row;

typedef struct Summary {
    SpanSink sink;
    const Report *report;
    const Tables *tables;
    Row **by_name;
    uint64_t *n_calls_by_thread;
    GPtrArray *rows, *failures;
    GString *code;
    Totals totals;
} Summary;

static void row_free(void *pointer) {
    Row *row = pointer;
    histogram_clear(&row->lengths);
    g_hash_table_unref(row->failures);
    g_free(row);
}

static Row *row_of(Summary *summary, uint32_t site) {
    Row **row = &summary->by_name[tables_name_id(summary->tables, site)];
    if (!*row) {
        *row = g_new0(Row, 1);
        (*row)->site = tables_site(summary->tables, site);
        (*row)->failures = g_hash_table_new(g_str_hash, g_str_equal);
        g_ptr_array_add(summary->rows, *row);
    }
    return *row;
}

static void count_failure(Summary *summary, Row *row, const Arg *error_code) {
    GString *code = g_string_truncate(summary->code, 0);
    call_append_value(code, summary->tables, error_code, CALL_STYLE_LOG);
    Failure *failure = g_hash_table_lookup(row->failures, code->str);
    if (!failure) {
        failure = g_malloc0(sizeof(Failure) + code->len + 1);
        failure->row = row;
        g_hash_table_insert(row->failures, memcpy(failure->code, code->str, code->len + 1), failure);
        g_ptr_array_add(summary->failures, failure);
    }
    failure->count++;
    row->n_failed++;
}

static void on_end(SpanSink *sink, Span *span) {
    Summary *summary = (Summary *)sink;
    if (!span_is_call(summary->tables, span))
        return;
    Row *row = row_of(summary, span->site);
    int64_t length = span_length(span);
    Extreme this_call = { span->thread, summary->n_calls_by_thread[span->thread]++ };
    tally_add_self(&row->tally, span);
    tally_add_total(&row->tally, span);
    add_saturating(&summary->totals.span_ns, length);
    summary->totals.n_spans++;
    summary->totals.n_incomplete += (span->flags & SPAN_INCOMPLETE) != 0;

    if (length > 0 && !(span->flags & SPAN_INCOMPLETE)) {
        if (row->lengths.count == 0 || length > row->lengths.max)
            row->slowest = this_call;
        if (row->lengths.count == 0 || length < row->lengths.min)
            row->fastest = this_call;
        histogram_add(&row->lengths, length);
    }
    const Arg *error_code = call_failure(summary->tables, span);
    if (error_code)
        count_failure(summary, row, error_code);
}

static void on_gap(SpanSink *sink, G_GNUC_UNUSED const Moment *at, G_GNUC_UNUSED int64_t end_ns,
                   uint64_t n_lost) {
    ((Summary *)sink)->totals.n_lost += n_lost;
}

static int64_t length_for(const Row *row, SortKey key) {
    static const double percents[] = {
        [SORT_MAX] = 100, [SORT_P50] = 50, [SORT_P90] = 90, [SORT_P99] = 99, [SORT_P999] = 99.9
    };
    return key == SORT_MEAN ? llround((double)row->tally.total_ns / (double)row->tally.count)
                            : histogram_percentile(&row->lengths, percents[key]);
}

static int compare_rows(const void *first, const void *second, void *report) {
    const Row *a = *(Row *const *)first, *b = *(Row *const *)second;
    SortKey key = ((const Report *)report)->sort;
    if (key == SORT_NAME)
        return strcmp(a->site->name, b->site->name);
    if (key < SORT_MIN)
        return view_compare(&a->tally, &b->tally, key);
    return (length_for(a, key) < length_for(b, key)) - (length_for(a, key) > length_for(b, key));
}

static int compare_failures(const void *first, const void *second) {
    const Failure *a = *(Failure *const *)first, *b = *(Failure *const *)second;
    return (a->count < b->count) - (a->count > b->count);
}

static bool is_shown(const Summary *summary, const Row *row) {
    return 100 * view_share(row->tally.total_ns, summary->totals.span_ns) >= summary->report->min_percent;
}

static void print_calls(const Summary *summary) {
    static const Column columns[] = {
        TALLY_COLUMNS("calls"),
        { "mean", .optional = 2 },
        { "max", .optional = 3 },
        { "min", .optional = 4 },
        { "failed" },
        { "library", COLUMN_TEXT, .optional = 5 },
        { "name", COLUMN_TEXT },
        { NULL },
    };
    static const SortKey lengths[] = { SORT_MEAN, SORT_MAX, SORT_MIN };
    const Report *report = summary->report;
    g_autoptr(Table) table = table_new(columns);
    for (guint i = 0; i < summary->rows->len; i++) {
        const Row *row = summary->rows->pdata[i];
        if (!is_shown(summary, row))
            continue;
        view_add_tally(table, report, &row->tally, summary->totals.span_ns);
        for (size_t j = 0; j < G_N_ELEMENTS(lengths); j++)
            table_add(table, STYLE_PLAIN,
                      row->lengths.count ? format_time(length_for(row, lengths[j]), report->time_unit).text
                                         : "-");
        table_add(table, STYLE_RED, row->n_failed ? view_count(report, row->n_failed).text : "");
        table_add(table, STYLE_DIM, row->site->category);
        table_add(table, STYLE_PLAIN, row->site->name);
    }
    table_print(table);
}

static void print_failures(const Summary *summary) {
    static const Column columns[] = {
        { "failed" }, { "error", COLUMN_TEXT }, { "name", COLUMN_TEXT }, { NULL }
    };
    g_autoptr(Table) table = table_new(columns);
    for (guint i = 0; i < summary->failures->len; i++) {
        const Failure *failure = summary->failures->pdata[i];
        table_add(table, STYLE_PLAIN, view_count(summary->report, failure->count).text);
        table_add(table, STYLE_RED, failure->code);
        table_add(table, STYLE_PLAIN, failure->row->site->name);
    }
    putchar('\n');
    table_print(table);
}

static void json_extreme(Json *json, const char *key, const Tables *tables, Extreme extreme) {
    json_open_object(json, key);
    view_json_thread(json, tables, extreme.thread);
    json_uint(json, "index", extreme.index);
    json_close_object(json);
}

static void json_row(Json *json, const Summary *summary, const Row *row) {
    json_open_object(json, NULL);
    json_text(json, "name", row->site->name);
    json_text(json, "library", row->site->category);
    view_json_tally(json, summary->report, &row->tally, summary->totals.span_ns);
    json_int(json, "mean_ns", length_for(row, SORT_MEAN));
    json_int(json, "min_ns", length_for(row, SORT_MIN));
    json_int(json, "max_ns", length_for(row, SORT_MAX));
    json_uint(json, "failed_count", row->n_failed);
    if (row->lengths.count > 0) {
        json_extreme(json, "slowest", summary->tables, row->slowest);
        json_extreme(json, "fastest", summary->tables, row->fastest);
    }
    json_close_object(json);
}

static void print_json(const Summary *summary) {
    Json *json = json_begin(false);
    view_json_totals(json, summary->report, &summary->totals);
    json_open_array(json, "calls");
    for (guint i = 0; i < summary->rows->len; i++)
        if (is_shown(summary, summary->rows->pdata[i]))
            json_row(json, summary, summary->rows->pdata[i]);
    json_close_array(json);
    json_open_array(json, "failures");
    for (guint i = 0; i < summary->failures->len; i++) {
        const Failure *failure = summary->failures->pdata[i];
        json_open_object(json, NULL);
        json_text(json, "name", failure->row->site->name);
        json_text(json, "error", failure->code);
        json_uint(json, "count", failure->count);
        json_close_object(json);
    }
    json_close_array(json);
    json_end(json);
}

bool view_calls(const Report *report, GError **error) {
    const Tables *tables = capture_tables(report->capture);
    g_autofree Row **by_name = g_new0(Row *, tables_n_sites(tables));
    g_autofree uint64_t *n_calls = g_new0(uint64_t, tables_n_threads(tables));
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(row_free);
    g_autoptr(GPtrArray) failures = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) code = g_string_new(NULL);
    Summary summary = {
        { .end = on_end, .gap = on_gap }, report, tables, by_name, n_calls, rows, failures, code
    };
    if (!query_walk(&report->query, report->capture, &summary.sink, error))
        return false;
    g_ptr_array_sort_with_data(rows, compare_rows, (void *)report);
    g_ptr_array_sort(failures, compare_failures);

    if (report->json)
        print_json(&summary);
    if (!report->json && rows->len > 0)
        print_calls(&summary);
    if (!report->json && failures->len > 0)
        print_failures(&summary);
    fflush(stdout);
    if (rows->len == 0)
        cli_say("found no library calls in %s; record them with --calls LIB", capture_label(report->capture));
    else
        view_say_totals(report, &summary.totals);
    return true;
}
