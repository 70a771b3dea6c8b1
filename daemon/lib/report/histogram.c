/*
 * The histogram view: how the lengths of one name's spans are spread, in each slice of the capture's time.
 * People read a strip of characters for each slice, in which the lengths rise to the right on a logarithmic
 * scale.
 */
#include <math.h>

#include "daemon/lib/analysis/flat.h"
#include "daemon/lib/report/view.h"

#define DEFAULT_SLICES 20
#define MAX_SLICES 10000
#define N_BINS 40
#define SHADES ".:-=+*#@"

typedef struct Slices {
    SpanSink sink;
    const Tables *tables;
    uint32_t name;
    int64_t from_ns, width_ns;
    unsigned n;
    Histogram *lengths;
} Slices;

static void on_end(SpanSink *sink, Span *span) {
    Slices *slices = (Slices *)sink;
    if (span->flags & SPAN_INCOMPLETE || tables_name_id(slices->tables, span->site) != slices->name ||
        tables_thread(slices->tables, span->thread)->synthetic)
        return;
    int64_t slice = (span->begin_ns - slices->from_ns) / slices->width_ns;
    histogram_add(&slices->lengths[CLAMP(slice, 0, (int64_t)slices->n - 1)], span_length(span));
}

/* A name with one span has no spread, so it comes last. */
static const FlatRow *choose_name(const Flat *flat, unsigned *ret_n_names) {
    const FlatRow *best = NULL;
    for (guint i = 0; i < flat->rows->len; i++) {
        const FlatRow *row = flat->rows->pdata[i];
        if (row->lengths.count == 0)
            continue;
        ++*ret_n_names;
        int order = best ? (row->lengths.count > 1) - (best->lengths.count > 1) : 1;
        if (order > 0 || (order == 0 && row->tally.total_ns > best->tally.total_ns))
            best = row;
    }
    return best;
}

/* Returns the length at which a bin starts. */
static double bin_edge(const Histogram *all, unsigned bin) {
    double low = (double)MAX(all->min, 1), high = (double)all->max + 1;
    return low * pow(MAX(high / low, 2), (double)bin / N_BINS);
}

static void count_bins(const Histogram *lengths, const Histogram *all, uint64_t counts[static N_BINS]) {
    unsigned bin = 0;
    HistogramBin found;
    for (uint32_t position = 0; histogram_next_bin(lengths, &position, &found);) {
        while (bin + 1 < N_BINS && (double)found.value >= bin_edge(all, bin + 1))
            bin++;
        counts[bin] += found.count;
    }
}

/* The shades are logarithmic too, so that a single slow span shows beside thousands of fast ones. */
static void add_strip(Row *row, const Histogram *lengths, const Histogram *all, uint64_t fullest) {
    uint64_t counts[N_BINS] = { 0 };
    char strip[N_BINS + 3] = { '|', [N_BINS + 1] = '|' };
    count_bins(lengths, all, counts);
    RowList *bins = row_add_list(row, "bins");
    for (unsigned i = 0; i < N_BINS; i++) {
        strip[i + 1] = ' ';
        if (counts[i] == 0)
            continue;
        strip[i + 1] =
            SHADES[(size_t)((double)strlen(SHADES) * log((double)counts[i]) / log((double)fullest + 1))];
        Row *bin = result_add_row(row->result, bins, NULL);
        row_add(bin, "from_ns", CELL_DURATION, (int64_t)bin_edge(all, i));
        row_add(bin, "count", CELL_COUNT, (int64_t)counts[i]);
    }
    row_add_label(row, "strip", EMPHASIS_HEADING, strip);
}

static const char *describe_axis(Result *result, const Histogram *all, TimeUnit unit) {
    ShortText low = format_time(all->min, unit),
              middle = format_time((int64_t)bin_edge(all, N_BINS / 2), unit);
    ShortText high = format_time((int64_t)MIN(bin_edge(all, N_BINS), (double)TIME_LIMIT_NS), unit);
    int left = N_BINS / 2 + 1 - (int)strlen(middle.text) / 2;
    return result_printf(result, "%-*s%s%*s", left, low.text, middle.text,
                         N_BINS + 2 - left - (int)strlen(middle.text), high.text);
}

static void add_slices(Result *result, const Report *report, const Slices *slices, const Histogram *all) {
    const Field fields[] = {
        { "from", "offset_ns" },
        { "count", "count", 1 },
        { "p50", "p50_ns", 3 },
        { "p99", "p99_ns", 2 },
        { "max", "max_ns", 4 },
        { describe_axis(result, all, report->time_unit), "strip" },
        { NULL },
    };
    uint64_t fullest = 0;
    for (unsigned i = 0; i < slices->n; i++) {
        uint64_t counts[N_BINS] = { 0 };
        count_bins(&slices->lengths[i], all, counts);
        for (unsigned bin = 0; bin < N_BINS; bin++)
            fullest = MAX(fullest, counts[bin]);
    }

    RowList *list = row_add_list(result->root, "slices"), *table = result_add_table(result, fields);
    table->footer =
        result_printf(result, "The shades " SHADES " stand for 1 to %s spans.", format_count(fullest).text);
    for (unsigned i = 0; i < slices->n; i++) {
        Row *row = result_add_row(result, list, table);
        row_add(row, "offset_ns", CELL_OFFSET,
                slices->from_ns + i * slices->width_ns - capture_summary(report->capture).begin_ns);
        row_add(row, "count", CELL_COUNT, (int64_t)slices->lengths[i].count);
        view_add_lengths(row, &slices->lengths[i]);
        add_strip(row, &slices->lengths[i], all, fullest);
    }
}

static bool show_name(const Report *report, const FlatRow *name, Result *result, GError **error) {
    CaptureSummary summary = capture_summary(report->capture);
    int64_t from_ns, to_ns;
    if (!query_time_range(&report->query, report->capture, &from_ns, &to_ns, error))
        return false;
    Slices slices = { { .end = on_end, .ignores_args = true },
                      capture_tables(report->capture),
                      name->name,
                      MAX(from_ns, summary.begin_ns),
                      .n = report->rows ?: DEFAULT_SLICES };
    slices.width_ns = (MIN(to_ns, summary.end_ns) - slices.from_ns) / slices.n + 1;
    g_autofree Histogram *lengths = slices.lengths = g_new0(Histogram, slices.n);
    bool is_done = query_walk(&report->query, report->capture, &slices.sink, error);
    row_add(result->root, "slice_ns", CELL_DURATION, slices.width_ns);
    add_slices(result, report, &slices, &name->lengths);
    for (unsigned i = 0; i < slices.n; i++)
        histogram_clear(&lengths[i]);
    return is_done;
}

static bool run(const Report *report, Result *result, GError **error) {
    if (report->rows > MAX_SLICES)
        return fail_usage(error, "a histogram has %d rows at most", MAX_SLICES);
    g_autoptr(Flat) flat = flat_new(capture_tables(report->capture));
    if (!query_walk(&report->query, report->capture, &flat->sink, error))
        return false;
    flat_finish(flat);
    view_add_totals(result, report, &flat->totals);
    view_warn_of_totals(result, report, &flat->totals);

    unsigned n_names = 0;
    const FlatRow *name = choose_name(flat, &n_names);
    row_add_text(result->root, "name", name ? flat_name(flat, name) : NULL);
    if (!name) {
        row_add_list(result->root, "slices");
        return true;
    }
    result->headline = result_printf(result, "%s: %s spans, by when they began and how long they took.%s",
                                     flat_name(flat, name), format_count(name->lengths.count).text,
                                     n_names > 1 ? " --filter chooses another name." : "");
    return show_name(report, name, result, error);
}

const View view_histogram = {
    .name = "histogram",
    .options = "rows",
    .run = run,
};
