/* The flat view: time and percentiles by name. */
#include "daemon/lib/analysis/flat.h"

#include <math.h>
#include <stdio.h>

#include "ctl/view/usd.h"

typedef struct Listing {
    const Report *report;
    const Flat *flat;
    bool sampled; /* lists the frames of sampled stacks rather than spans */
} Listing;

static const struct {
    const char *json_key;
    SortKey sort;
    double percent;
} percentiles[] = {
    { "min_ns", SORT_MIN, 0 },  { "p50_ns", SORT_P50, 50 },     { "p90_ns", SORT_P90, 90 },
    { "p99_ns", SORT_P99, 99 }, { "p999_ns", SORT_P999, 99.9 }, { "max_ns", SORT_MAX, 100 },
};

static const Tally *tally_of(const Listing *listing, const FlatRow *row) {
    return listing->sampled ? &row->sampled : &row->tally;
}

static int64_t whole_of(const Listing *listing) {
    return listing->sampled ? listing->flat->totals.sampled_ns : listing->flat->totals.span_ns;
}

static double length_for(const FlatRow *row, SortKey key) {
    for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++)
        if (percentiles[i].sort == key)
            return (double)histogram_percentile(&row->lengths, percentiles[i].percent);
    return histogram_mean(&row->lengths);
}

static int compare_rows(const void *first, const void *second, void *context) {
    const Listing *listing = context;
    const FlatRow *a = *(FlatRow *const *)first, *b = *(FlatRow *const *)second;
    SortKey key = listing->report->sort;
    if (key == SORT_NAME)
        return strcmp(flat_name(listing->flat, a), flat_name(listing->flat, b));
    if (key != SORT_MEAN && key < SORT_MIN)
        return view_compare(tally_of(listing, a), tally_of(listing, b), key);

    double first_ns = length_for(a, key), second_ns = length_for(b, key);
    return (first_ns < second_ns) - (first_ns > second_ns);
}

static GPtrArray *choose_rows(const Listing *listing) {
    GPtrArray *rows = g_ptr_array_new();
    for (guint i = 0; i < listing->flat->rows->len; i++) {
        FlatRow *row = listing->flat->rows->pdata[i];
        const Tally *tally = tally_of(listing, row);
        if (tally->count > 0 &&
            100 * view_share(tally->total_ns, whole_of(listing)) >= listing->report->min_percent)
            g_ptr_array_add(rows, row);
    }
    g_ptr_array_sort_with_data(rows, compare_rows, (void *)listing);
    return rows;
}

static int64_t slowest_offset(const Report *report, const FlatRow *row) {
    return row->slowest_begin_ns - capture_summary(report->capture).begin_ns;
}

static void add_lengths(Table *table, const Report *report, const FlatRow *row) {
    const Histogram *lengths = &row->lengths;
    bool known = lengths->count > 0;
    table_add(table, STYLE_PLAIN,
              known ? format_time(llround(histogram_mean(lengths)), report->time_unit).text : "-");
    for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++) {
        int64_t ns = histogram_percentile(lengths, percentiles[i].percent);
        table_add(table, STYLE_PLAIN, known ? format_time(ns, report->time_unit).text : "-");
    }

    g_autofree char *thread = view_thread_label(capture_tables(report->capture), row->slowest_thread);
    table_add(table, STYLE_DIM, known ? format_offset(slowest_offset(report, row)).text : "-");
    table_add(table, STYLE_DIM, known ? thread : "-");
}

/* An order makes no sense without the figures behind it, however narrow the terminal. */
static void keep_sorted_column(Column *columns, SortKey key) {
    static const char *const titles[] = {
        [SORT_SELF] = "self", [SORT_COUNT] = "count", [SORT_MEAN] = "mean",
        [SORT_MIN] = "min",   [SORT_MAX] = "max",     [SORT_P50] = "p50",
        [SORT_P90] = "p90",   [SORT_P99] = "p99",     [SORT_P999] = "p99.9",
    };
    for (Column *column = columns; column->title; column++)
        if (g_strcmp0(column->title, titles[key]) == 0)
            column->optional = 0;
}

static void print_table(const Listing *listing) {
    Column span_columns[] = {
        TALLY_COLUMNS("count"),
        STATE_COLUMNS,
        { "mean", .optional = 6 },
        { "min", .optional = 9 },
        { "p50", .optional = 3 },
        { "p90", .optional = 8 },
        { "p99", .optional = 3 },
        { "p99.9", .optional = 7 },
        { "max", .optional = 5 },
        { "slowest at", .optional = 10 },
        { "on thread", COLUMN_TEXT, .optional = 11 },
        { "name", COLUMN_TEXT },
        { NULL },
    };
    static const Column sample_columns[] = { TALLY_COLUMNS("samples"),
                                             { "sampled function", COLUMN_TEXT },
                                             { NULL } };

    keep_sorted_column(span_columns, listing->report->sort);
    g_autoptr(GPtrArray) rows = choose_rows(listing);
    g_autoptr(Table) table = table_new(listing->sampled ? sample_columns : span_columns);
    for (guint i = 0; i < rows->len; i++) {
        const FlatRow *row = rows->pdata[i];
        view_add_tally(table, listing->report, tally_of(listing, row), whole_of(listing));
        if (!listing->sampled) {
            view_add_states(table, listing->report, &row->tally);
            add_lengths(table, listing->report, row);
        }
        table_add(table, STYLE_PLAIN, flat_name(listing->flat, row));
    }
    if (rows->len > 0)
        table_print(table);
}

static void print_text(const Report *report, const Flat *flat) {
    print_table(&(Listing){ report, flat, false });
    if (flat->totals.n_spans > 0 && flat->totals.n_samples > 0)
        putchar('\n');
    print_table(&(Listing){ report, flat, true });
}

static void print_usd(const Report *report, const Flat *flat) {
    Listing listing = { report, flat, flat->totals.n_spans == 0 };
    g_autoptr(GPtrArray) rows = choose_rows(&listing);
    usd_print_times_header();
    for (guint i = rows->len; i-- > 0;)
        usd_print_time(report, flat_name(flat, rows->pdata[i]), tally_of(&listing, rows->pdata[i])->total_ns);
    putchar('\n');
}

static void json_length(Json *json, const char *key, const Histogram *lengths, int64_t ns) {
    if (lengths->count > 0)
        json_int(json, key, ns);
    else
        json_text(json, key, NULL);
}

static void json_lengths(Json *json, const Report *report, const FlatRow *row) {
    const Histogram *lengths = &row->lengths;
    json_length(json, "mean_ns", lengths, llround(histogram_mean(lengths)));
    for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++)
        json_length(json, percentiles[i].json_key, lengths,
                    histogram_percentile(lengths, percentiles[i].percent));
    if (lengths->count == 0) {
        json_text(json, "slowest", NULL);
        return;
    }
    json_open_object(json, "slowest");
    json_int(json, "offset_ns", slowest_offset(report, row));
    view_json_thread(json, capture_tables(report->capture), row->slowest_thread);
    json_close_object(json);
}

/* Each name comes once, so the samples of a name that has spans too are a member of that row. */
static void json_rows(Json *json, const Listing *listing) {
    g_autoptr(GPtrArray) rows = choose_rows(listing);
    for (guint i = 0; i < rows->len; i++) {
        const FlatRow *row = rows->pdata[i];
        if (listing->sampled && row->tally.count > 0)
            continue;
        json_open_object(json, NULL);
        json_text(json, "name", flat_name(listing->flat, row));
        view_json_tally(json, listing->report, tally_of(listing, row), whole_of(listing));
        json_lengths(json, listing->report, row);
        json_bool(json, "sampled", listing->sampled);
        if (!listing->sampled && row->sampled.count > 0) {
            json_open_object(json, "samples");
            view_json_tally(json, listing->report, &row->sampled, listing->flat->totals.sampled_ns);
            json_close_object(json);
        }
        json_close_object(json);
    }
}

static void print_json(const Report *report, const Flat *flat) {
    Json *json = json_begin(false);
    view_json_totals(json, report, &flat->totals);
    json_open_array(json, "spans");
    json_rows(json, &(Listing){ report, flat, false });
    json_rows(json, &(Listing){ report, flat, true });
    json_close_array(json);
    json_end(json);
}

bool view_flat(const Report *report, GError **error) {
    g_autoptr(Flat) flat = flat_new(capture_tables(report->capture));
    if (report->adjust_overhead) {
        double cost_ns;
        if (!view_scope_cost(report, &cost_ns, error))
            return false;
        flat_adjust_overhead(flat, cost_ns);
    }
    if (!query_walk(&report->query, report->capture, &flat->sink, error))
        return false;

    flat_finish(flat);
    (report->json ? print_json : report->usd_style ? print_usd : print_text)(report, flat);
    view_say_totals(report, &flat->totals);
    return true;
}
