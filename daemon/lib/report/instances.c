/* The view of instances: the slowest spans, each with its time, thread and arguments. */
#include "daemon/lib/analysis/groups/group_key.h"
#include "daemon/lib/report/view.h"

#define DEFAULT_ROWS 20

typedef struct SlowSpan {
    int64_t begin_ns, length_ns, self_ns;
    uint32_t site, thread, flags;
    char *failure;
    GPtrArray *args; /* keys and values in turn, as text */
} SlowSpan;

typedef struct Slowest {
    SpanSink sink;
    const Tables *tables;
    uint64_t n_wanted;
    GArray *spans;
    int64_t least_ns; /* No shorter span can be among those wanted. */
    Totals totals;
} Slowest;

static void clear_span(void *pointer) {
    SlowSpan *span = pointer;
    g_free(span->failure);
    g_clear_pointer(&span->args, g_ptr_array_unref);
}

static int slowest_first(const void *left, const void *right) {
    const SlowSpan *a = left, *b = right;
    if (a->length_ns != b->length_ns)
        return a->length_ns > b->length_ns ? -1 : 1;
    if (a->begin_ns != b->begin_ns)
        return a->begin_ns < b->begin_ns ? -1 : 1;
    return a->thread != b->thread ? (int)(a->thread - b->thread) : (int)(a->site - b->site);
}

static void trim(Slowest *slowest) {
    g_array_sort(slowest->spans, slowest_first);
    if (slowest->spans->len < slowest->n_wanted)
        return;
    g_array_set_size(slowest->spans, slowest->n_wanted);
    slowest->least_ns = g_array_index(slowest->spans, SlowSpan, slowest->n_wanted - 1).length_ns;
}

static void on_end(SpanSink *sink, Span *span) {
    Slowest *slowest = (Slowest *)sink;
    slowest->totals.n_spans++;
    if (span_length(span) < slowest->least_ns || tables_thread(slowest->tables, span->thread)->synthetic)
        return;
    SlowSpan kept = { span->begin_ns,
                      span_length(span),
                      span_self_time(span),
                      span->site,
                      span->thread,
                      span->flags,
                      span->failure ? group_value_text(span->failure) : NULL,
                      g_ptr_array_new_with_free_func(g_free) };
    for (uint32_t i = 0; i < span->n_args; i++) {
        g_ptr_array_add(kept.args, g_strdup(tables_site(slowest->tables, span->args[i].key)->name));
        g_ptr_array_add(kept.args, group_value_text(&span->args[i].value));
    }
    if (g_array_append_val(slowest->spans, kept)->len / 2 >= slowest->n_wanted)
        trim(slowest);
}

static void on_gap(SpanSink *sink, G_GNUC_UNUSED const Moment *at, G_GNUC_UNUSED int64_t end_ns,
                   uint64_t n_lost) {
    ((Slowest *)sink)->totals.n_lost += n_lost;
}

static void add_details(Row *row, const SlowSpan *span) {
    g_autoptr(GString) text = g_string_new(span->flags & SPAN_INCOMPLETE ? " (incomplete)" : "");
    row_add(row, "incomplete", CELL_BOOL, (span->flags & SPAN_INCOMPLETE) != 0);
    row_add_text(row, "error", span->failure);
    if (span->failure)
        g_string_append_printf(text, " (failed: %s)", span->failure);
    RowList *args = row_add_list(row, "args");
    for (guint i = 0; i < span->args->len; i += 2) {
        Row *arg = result_add_row(row->result, args, NULL);
        const char *key = span->args->pdata[i], *value = span->args->pdata[i + 1];
        row_add_text(arg, "key", key);
        row_add_text(arg, "value", value);
        g_string_append_printf(text, " %s=%s", key, value);
    }
    row_add_label(row, "details", EMPHASIS_NONE, g_strchug(text->str));
}

static void add_span(Row *row, const Report *report, const SlowSpan *span) {
    const Tables *tables = capture_tables(report->capture);
    g_autofree char *thread = view_thread_label(tables, span->thread);
    row_add_text(row, "name", tables_site(tables, span->site)->name);
    row_add(row, "duration_ns", CELL_DURATION, span->length_ns);
    row_add(row, "self_ns", CELL_DURATION, span->self_ns);
    row_add(row, "offset_ns", CELL_OFFSET, span->begin_ns - capture_summary(report->capture).begin_ns);
    view_add_thread(row, tables, span->thread);
    row_add_label(row, "thread", EMPHASIS_DIM, thread);
    add_details(row, span);
}

static bool run(const Report *report, Result *result, GError **error) {
    static const Field fields[] = {
        { "length", "duration_ns" },
        { "self", "self_ns", 2 },
        { "at", "offset_ns" },
        { "thread", "thread", 1, .is_text = true },
        { "name", "name", .is_text = true },
        { "arguments", "details", .is_text = true },
        { NULL },
    };
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(SlowSpan));
    g_array_set_clear_func(spans, clear_span);
    Slowest slowest = {
        { .end = on_end, .gap = on_gap }, capture_tables(report->capture), report->rows ?: DEFAULT_ROWS, spans
    };
    if (!query_walk(&report->query, report->capture, &slowest.sink, error))
        return false;

    trim(&slowest);
    view_warn_of_totals(result, report, &slowest.totals);
    row_add(result->root, "count", CELL_COUNT, (int64_t)slowest.totals.n_spans);
    row_add(result->root, "lost_events", CELL_COUNT, (int64_t)slowest.totals.n_lost);
    RowList *list = row_add_list(result->root, "instances"), *table = result_add_table(result, fields);
    for (guint i = 0; i < spans->len; i++)
        add_span(result_add_row(result, list, table), report, &g_array_index(spans, SlowSpan, i));
    if (spans->len < slowest.totals.n_spans)
        table->footer = result_printf(result, "%s more; --rows shows them",
                                      format_count(slowest.totals.n_spans - spans->len).text);
    return true;
}

const View view_instances = {
    .name = "instances",
    .options = "rows",
    .run = run,
};
