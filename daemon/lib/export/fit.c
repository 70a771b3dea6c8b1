#include "daemon/lib/export/fit.h"

#include <math.h>

#include "daemon/lib/base/units.h"
#include "daemon/lib/export/notes.h"

/* The search stops at a result this close to the limit, or once its bounds are this close together. */
#define FULL_ENOUGH 0.9
#define CLOSE_ENOUGH 1.001
#define NOTE_ROOM 512
#define TOO_LARGE UINT64_MAX

typedef struct Search {
    const Export *export;
    const Exporter *exporter;
    uint64_t max_bytes;
    bool gzip;
    Query *query;
    GError *error;
} Search;

typedef struct SpanCount {
    SpanSink sink;
    uint64_t n_spans;
    int64_t longest_ns;
} SpanCount;

static void count_span(SpanSink *sink, Span *span) {
    SpanCount *count = (SpanCount *)sink;
    count->n_spans++;
    count->longest_ns = MAX(count->longest_ns, span_length(span));
}

static SpanCount count_spans(Search *search) {
    SpanCount count = { { .end = count_span } };
    if (!search->error)
        query_walk(search->query, search->export->capture, &count.sink, &search->error);
    return count;
}

static uint64_t size_at(Search *search, int64_t min_duration_ns) {
    search->query->min_duration_ns = min_duration_ns;
    if (search->error)
        return TOO_LARGE;

    g_autoptr(Output) output = output_new(-1, search->gzip, "");
    g_autoptr(GString) left_out = g_string_new(search->export->left_out->str);
    output_set_limit(output, search->max_bytes - MIN(search->max_bytes, NOTE_ROOM));
    Export trial = { search->export->capture,
                     search->export->tables,
                     search->query,
                     search->export->settings,
                     output,
                     NULL,
                     left_out };

    g_autoptr(GError) error = NULL;
    if (!search->exporter->write(&trial, &error) && !output->failed)
        search->error = g_steal_pointer(&error);
    return output_finish(output, NULL) && !search->error ? output_size(output) : TOO_LARGE;
}

/* Lengths span many powers of ten, so this bisects their logarithms. `high_ns` is known to fit. */
static int64_t bisect(Search *search, int64_t low_ns, int64_t high_ns) {
    while (high_ns - low_ns > 1 && (double)high_ns > (double)low_ns * CLOSE_ENOUGH && !search->error) {
        int64_t middle_ns = (int64_t)sqrt((double)MAX(low_ns, 1) * (double)high_ns);
        middle_ns = CLAMP(middle_ns, low_ns + 1, high_ns - 1);
        uint64_t size = size_at(search, middle_ns);
        *(size == TOO_LARGE ? &low_ns : &high_ns) = middle_ns;
        if (size != TOO_LARGE && (double)size >= FULL_ENOUGH * (double)search->max_bytes)
            break;
    }
    return high_ns;
}

/* Returns the minimum length to use, or -1. */
static int64_t choose_minimum(Search *search, int64_t given_ns, int64_t longest_ns) {
    /* Counters, and the marks of the longest span, stay at any minimum. They may take half of the room. */
    if (size_at(search, longest_ns) <= search->max_bytes / 2)
        return bisect(search, given_ns, longest_ns);

    search->query->spans_only = true;
    if (size_at(search, given_ns) != TOO_LARGE)
        return given_ns;
    return size_at(search, longest_ns + 1) != TOO_LARGE ? bisect(search, given_ns, longest_ns + 1) : -1;
}

static char *describe_loss(const Search *search, uint64_t n_spans, uint64_t n_kept) {
    GString *text = g_string_new(NULL);
    g_string_printf(text, "to fit %s, left out ", format_size(search->max_bytes).text);
    if (n_kept < n_spans)
        g_string_append_printf(text, "%s of %s spans, those shorter than %s, %s ",
                               format_count(n_spans - n_kept).text, format_count(n_spans).text,
                               format_duration(search->query->min_duration_ns).text,
                               search->query->spans_only ? "and" : "with");
    g_string_append(text, search->query->spans_only ? "all marks, flows, counters, samples and thread states"
                                                    : "any marks and flows in them");
    return g_string_free(text, false);
}

bool fit_query(Export *export, const Exporter *exporter, uint64_t max_bytes, bool gzip, Query *query,
               GError **error) {
    Search search = { export, exporter, max_bytes, gzip, query };
    int64_t given_ns = query->min_duration_ns;
    if (size_at(&search, given_ns) != TOO_LARGE)
        return true;

    SpanCount all = count_spans(&search);
    query->min_duration_ns =
        choose_minimum(&search, given_ns, MAX(MIN(all.longest_ns, TIME_LIMIT_NS), given_ns));
    if (query->min_duration_ns < 0 && !search.error)
        return fail(error, "even with no spans, the export is larger than %s; give --fit a larger size",
                    format_size(max_bytes).text);

    SpanCount kept = count_spans(&search);
    if (search.error) {
        g_propagate_error(error, search.error);
        return false;
    }
    g_autofree char *loss = describe_loss(&search, all.n_spans, kept.n_spans);
    note_left_out(export, "%s", loss);
    return true;
}
