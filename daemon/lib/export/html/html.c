/* Writes a page that needs no other file, with a flame graph and a table of names and their histograms. */
#include <inttypes.h>
#include <math.h>

#include "daemon/lib/analysis/flat.h"
#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/export/exporter.h"
#include "daemon/lib/export/html/flame.h"
#include "daemon/lib/export/notes.h"
#include "daemon/lib/spans/tee.h"

#define MAX_BARS 48
#define BARS_PER_DOUBLING 16 /* Finer bars would show the histogram's own buckets as a comb. */

typedef struct Page {
    Aggregate *aggregate;
    Flat *flat;
} Page;

static void write_pair(Output *output, const char *name, const char *value) {
    output_text(output, "<div><dt>");
    markup_text(output, name);
    output_text(output, "</dt><dd>");
    markup_text(output, value);
    output_text(output, "</dd></div>\n");
}

static void write_metadata(const Export *export, const Totals *totals) {
    Output *output = export->output;
    CaptureSummary summary = capture_summary(export->capture);
    const char *host = tables_about(export->tables)->host;
    const GPtrArray *meta = tables_meta(export->tables);

    output_text(output, "<dl>\n");
    write_pair(output, "Capture length", format_duration(summary.end_ns - summary.begin_ns).text);
    write_pair(output, "Spans", format_count(totals->n_spans).text);
    if (totals->n_samples > 0)
        write_pair(output, "Samples", format_count(totals->n_samples).text);
    write_pair(output, "Incomplete spans", format_count(totals->n_incomplete).text);
    write_pair(output, "Lost events", format_count(totals->n_lost).text);
    if (host && *host)
        write_pair(output, "Host", host);
    for (guint i = 0; i < meta->len; i++) {
        const Pb__Meta *row = meta->pdata[i];
        if (!is_note_key(row->key))
            write_pair(output, row->key, row->value);
    }
    output_text(output, "</dl>\n");
    for (NoteKind kind = 0; kind < N_NOTES; kind++) {
        g_autofree char *note = note_text(export, kind);
        if (!note)
            continue;
        output_text(output, "<p>This export: ");
        markup_text(output, note);
        output_text(output, ".</p>\n");
    }
}

/* Writes the counts in equal steps of the logarithm, from the minimum to the maximum. */
static void write_bars(Output *output, const Histogram *lengths) {
    double low = log2((double)MAX(lengths->min, 1)), range = log2((double)MAX(lengths->max, 1)) - low;
    int n_bars = CLAMP((int)ceil(range * BARS_PER_DOUBLING), 1, MAX_BARS);
    uint64_t counts[MAX_BARS] = { 0 };
    HistogramBin bin;
    for (uint32_t position = 0; histogram_next_bin(lengths, &position, &bin);) {
        int bar = range > 0 ? (int)((log2((double)MAX(bin.value, 1)) - low) / range * n_bars) : 0;
        counts[CLAMP(bar, 0, n_bars - 1)] += bin.count;
    }

    output_text(output, "<td class=\"bars\" data-bars=\"");
    for (int i = 0; i < n_bars; i++)
        output_printf(output, "%s%" PRIu64, i > 0 ? " " : "", counts[i]);
    output_text(output, "\"></td>");
}

static void write_time(Output *output, int64_t ns) {
    output_printf(output, "<td data-value=\"%" PRId64 "\">%s</td>", ns, format_duration(ns).text);
}

static void write_lengths(Output *output, const Histogram *lengths) {
    static const double percents[] = { 0, 50, 90, 99, 99.9, 100 };
    if (lengths->count == 0) {
        for (size_t i = 0; i < G_N_ELEMENTS(percents) + 2; i++)
            output_text(output, "<td data-value=\"-1\"></td>");
        return;
    }
    write_time(output, llround(histogram_mean(lengths)));
    for (size_t i = 0; i < G_N_ELEMENTS(percents); i++)
        write_time(output, histogram_percentile(lengths, percents[i]));
    write_bars(output, lengths);
}

static const Tally *tally_of(const FlatRow *row, bool sampled) {
    return sampled ? &row->sampled : &row->tally;
}

static void write_row(Output *output, const Flat *flat, const FlatRow *row, bool sampled) {
    const Tally *tally = tally_of(row, sampled);
    double percent = 100 * (double)tally->total_ns /
                     (double)MAX(sampled ? flat->totals.sampled_ns : flat->totals.span_ns, 1);
    output_text(output, "<tr><th scope=\"row\">");
    markup_text(output, flat_name(flat, row));
    output_printf(output, "</th><td data-value=\"%" PRIu64 "\">%s</td>", tally->count,
                  format_count(tally->count).text);
    write_time(output, tally->total_ns);
    output_printf(output,
                  "<td class=\"share\" data-value=\"%" PRId64 "\" style=\"--share:%.1f%%\">%.1f%%</td>",
                  tally->total_ns, percent, percent);
    write_time(output, tally->self_ns);
    if (!sampled && flat->totals.has_states) {
        write_time(output, running_time(tally->watched_ns, tally->off_cpu));
        write_time(output, tally->off_cpu.preempted_ns);
        write_time(output, tally->off_cpu.blocked_ns);
    }
    if (!sampled)
        write_lengths(output, &row->lengths);
    output_text(output, "</tr>\n");
}

static void write_titles(Output *output, const char *titles) {
    g_auto(GStrv) list = g_strsplit(titles, " ", -1);
    for (char **title = list; *title; title++)
        output_printf(output, "<th%s><button>%s</button></th>",
                      g_str_equal(*title, "Total") ? " aria-sort=\"descending\"" : "", *title);
}

static int compare_totals(const void *first, const void *second, void *sampled) {
    int64_t a = tally_of(*(FlatRow *const *)first, sampled)->total_ns;
    int64_t b = tally_of(*(FlatRow *const *)second, sampled)->total_ns;
    return (a < b) - (a > b);
}

static void write_table(Output *output, Flat *flat, bool sampled) {
    output_printf(output, "<section><h2>%s</h2>\n<div class=\"scroll\"><table><thead><tr>",
                  sampled ? "Sampled functions" : "Spans by name");
    write_titles(output, sampled ? "Name Samples Total Share Self" : "Name Count Total Share Self");
    if (!sampled && flat->totals.has_states)
        write_titles(output, "Running Preempted Blocked");
    if (!sampled) {
        write_titles(output, "Mean Min p50 p90 p99 p99.9 Max");
        output_text(output, "<th>Latency</th>");
    }
    output_text(output, "</tr></thead><tbody>\n");

    unsigned n_rows = 0;
    g_ptr_array_sort_with_data(flat->rows, compare_totals, GINT_TO_POINTER(sampled));
    for (guint i = 0; i < flat->rows->len; i++)
        if (tally_of(flat->rows->pdata[i], sampled)->count > 0 && ++n_rows <= limits.html_rows)
            write_row(output, flat, flat->rows->pdata[i], sampled);
    output_text(output, "</tbody></table></div>\n");
    if (n_rows > limits.html_rows)
        output_printf(
            output, "<p>These are the largest %s of %s names. <code>--max-html-rows</code> shows more.</p>\n",
            format_count(limits.html_rows).text, format_count(n_rows).text);
    output_text(output, "</section>\n");
}

static void write_head(Output *output, const char *title) {
    output_text(output, "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                        "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n<title>");
    markup_text(output, title);
    output_text(output, "</title>\n<style>\n");
    output_text(output, web_flame_css);
    output_text(output, web_page_css);
    output_text(output, "</style></head><body>\n<header><h1>");
    markup_text(output, title);
    output_text(output, "</h1><input id=\"search\" type=\"search\" placeholder=\"Find a name\" "
                        "aria-label=\"Find a name\"></header>\n");
}

static void write_page(const Export *export, const Page *page) {
    Output *output = export->output;
    g_autofree char *title = markup_title(export->tables, capture_label(export->capture));
    write_head(output, title);
    write_metadata(export, &page->flat->totals);

    g_autoptr(Flame) flame = flame_new(page->aggregate);
    output_text(output, "<section><h2>Flame graph</h2><p>");
    flame_write_caption(flame, output);
    output_text(output, "</p>\n<div class=\"scroll\" id=\"graph\">");
    flame_write(flame, output, 0);
    output_text(output, "</div></section>\n");

    if (page->flat->totals.n_spans > 0)
        write_table(output, page->flat, false);
    if (page->flat->totals.n_samples > 0)
        write_table(output, page->flat, true);
    output_text(output, "<script>\n");
    output_text(output, web_flame_js);
    output_text(output, web_page_js);
    output_text(output, "</script>\n</body></html>\n");
}

static bool write_html(Export *export, GError **error) {
    g_autoptr(Aggregate) aggregate = aggregate_new(export->tables, false);
    g_autoptr(Flat) flat = flat_new(export->tables);
    g_autoptr(Tee) tee = tee_new((SpanSink *[]){ &aggregate->sink, &flat->sink }, 2);
    if (!export_walk(export, &tee->sink, error))
        return false;

    aggregate_finish(aggregate);
    flat_finish(flat);
    write_page(export, &(Page){ aggregate, flat });
    return true;
}

const Exporter exporter_html = {
    .name = "html",
    .extensions = { "htm" },
    .write = write_html,
};
