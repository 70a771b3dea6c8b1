#include "daemon/lib/analysis/tick_text.h"

#include <inttypes.h>

#include "daemon/lib/base/printable.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/wall_clock.h"

/* Each row has two figures of its own, then min, mean, max and count twice over, then a name. */
enum {
    RECENT_COLUMN = 2,
    LIFETIME_COLUMN = 6,
    N_FIGURES = 10,
    N_CELLS,
};
#define MAX_INDENTED_DEPTH 32

typedef struct Sheet {
    const Tables *tables;
    const TickLoop *loop;
    int64_t unit_ns;
    GPtrArray *cells;
} Sheet;

char *ticker_text(const Ticker *who) {
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "'%s'", who->tick);
    if (who->tid != who->pid)
        g_string_append_printf(text, " on %s (%" PRId64 ")", *who->thread ? who->thread : "thread", who->tid);
    g_string_append_printf(text, " of %s (%" PRId64 ")", *who->process ? who->process : "process", who->pid);
    return text_printable(text->str);
}

static void add_text(Sheet *sheet, const char *text) {
    g_ptr_array_add(sheet->cells, g_strdup(text));
}

static void add_time(Sheet *sheet, double ns) {
    int decimals = sheet->unit_ns == 1 ? 0 : sheet->unit_ns == NS_PER_S ? 6 : 3;
    g_ptr_array_add(sheet->cells, g_strdup_printf("%.*f", decimals, ns / (double)sheet->unit_ns));
}

static void add_lengths(Sheet *sheet, Lengths lengths) {
    const int64_t times[] = { lengths.min_ns, lengths_mean(&lengths), lengths.max_ns };
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
        if (lengths.count > 0)
            add_time(sheet, (double)times[i]);
        else
            add_text(sheet, "-");
    add_text(sheet, format_count(lengths.count).text);
}

static void finish_row(Sheet *sheet, uint32_t site, uint32_t depth, const char *remark) {
    const TickName *name = loop_find_name(sheet->loop, tables_name_id(sheet->tables, site));
    add_lengths(sheet, name ? loop_recent(sheet->loop, name) : (Lengths){ 0 });
    add_lengths(sheet, name ? name->lifetime : (Lengths){ 0 });

    g_autofree char *printable = text_printable(tables_site(sheet->tables, site)->name);
    g_autofree char *level = depth > MAX_INDENTED_DEPTH ? g_strdup_printf("(%u) ", depth) : NULL;
    g_ptr_array_add(sheet->cells, g_strdup_printf("%*s%s%s%s", 2 * (int)MIN(depth, MAX_INDENTED_DEPTH), "",
                                                  level ?: "", printable, remark));
}

static Sheet sheet_open(const Tables *tables, const TickLoop *loop, int64_t unit_ns, const char *first_title,
                        const char *second_title) {
    Sheet sheet = { tables, loop, unit_ns, g_ptr_array_new_with_free_func(g_free) };
    const char *titles[] = { first_title, second_title, "min", "mean",  "max", "count",
                             "min",       "mean",       "max", "count", "span" };
    for (size_t i = 0; i < N_CELLS; i++)
        add_text(&sheet, titles[i]);
    return sheet;
}

static const char *gutter_before(size_t column) {
    return column == RECENT_COLUMN || column == LIFETIME_COLUMN || column == N_FIGURES ? " | " : "  ";
}

static void append_group_titles(GString *text, const Sheet *sheet, const int *widths) {
    g_autofree char *recent =
        g_strdup_printf("last %s ticks", format_count(loop_n_recent_ticks(sheet->loop)).text);
    const char *unit = sheet->unit_ns == 1           ? "in ns"
                       : sheet->unit_ns == NS_PER_US ? "in us"
                       : sheet->unit_ns == NS_PER_MS ? "in ms"
                                                     : "in s";
    const char *titles[N_FIGURES] = { unit, [RECENT_COLUMN] = recent, [LIFETIME_COLUMN] = "lifetime" };
    for (size_t first = 0, end; first < N_FIGURES; first = end) {
        int width = widths[first];
        for (end = first + 1; end < N_FIGURES && !titles[end]; end++)
            width += (int)strlen(gutter_before(end)) + widths[end];
        g_string_append_printf(text, "%s%-*s", gutter_before(first), width, titles[first]);
    }
    g_string_append(text, " |\n");
}

static void sheet_close(Sheet *sheet, GString *text) {
    g_autoptr(GPtrArray) cells = sheet->cells;
    int widths[N_CELLS] = { 0 };
    for (guint i = 0; i < cells->len; i++)
        if (i % N_CELLS < N_FIGURES)
            widths[i % N_CELLS] = MAX(widths[i % N_CELLS], (int)strlen(cells->pdata[i]));

    append_group_titles(text, sheet, widths);
    for (guint i = 0; i < cells->len; i++)
        g_string_append_printf(text, "%s%*s%s", gutter_before(i % N_CELLS), widths[i % N_CELLS],
                               (char *)cells->pdata[i], i % N_CELLS == N_FIGURES ? "\n" : "");
}

void loop_append_names(GString *text, const Tables *tables, const TickLoop *loop, int64_t unit_ns,
                       uint32_t max_names) {
    g_autoptr(GPtrArray) names = loop_names_by_time(loop);
    double n_ticks = (double)loop_n_recent_ticks(loop);
    Sheet sheet = sheet_open(tables, loop, unit_ns, "per tick", "calls");
    for (guint i = 0; i < MIN(names->len, max_names); i++) {
        const TickName *name = names->pdata[i];
        Lengths recent = loop_recent(loop, name);
        add_time(&sheet, (double)recent.outermost_ns / n_ticks);
        g_ptr_array_add(sheet.cells, g_strdup_printf("%.2f", (double)recent.count / n_ticks));
        finish_row(&sheet, name->name, 0, "");
    }
    sheet_close(&sheet, text);
    if (names->len > max_names)
        g_string_append_printf(text, "  names not shown: %s\n", format_count(names->len - max_names).text);
}

static void append_headline(GString *text, const Tables *tables, const TickLoop *loop, const Span *tick) {
    g_autofree char *who = ticker_text(&loop->who);
    g_string_append_printf(text, "%s %s of %s took %s", tick_is_slow(tick) ? "Slow tick" : "Tick",
                           format_count(loop->lengths.count).text, who,
                           format_duration(span_length(tick)).text);
    if (tick->tick_budget_ns > 0)
        g_string_append_printf(text, ", %s its budget of %s", tick_is_slow(tick) ? "over" : "within",
                               format_duration(tick->tick_budget_ns).text);
    g_autoptr(GDateTime) date = wall_clock_date(tables, tick->begin_ns);
    g_autofree char *time = date ? g_date_time_format(date, ", from %T.%f") : NULL;
    g_string_append_printf(text, "%s\n", time ?: "");
}

void tick_append_text(GString *text, const Tables *tables, const TickLoop *loop, const Span *tick,
                      int64_t unit_ns) {
    append_headline(text, tables, loop, tick);
    g_autofree SpanTree *tree = loop_cut_tree(loop, tick);
    Sheet sheet = sheet_open(tables, loop, unit_ns, "offset", "length");
    for (const LoggedSpan *span = tree->spans; span < tree->spans + tree->n_spans; span++) {
        add_time(&sheet, (double)(span->begin_ns - tick->begin_ns));
        add_time(&sheet, (double)span->length_ns);
        finish_row(&sheet, span->site, span->depth - tick->depth, logged_span_remark(span));
    }
    sheet_close(&sheet, text);
    if (tree->n_left_out > 0)
        g_string_append_printf(text, "  short spans not shown: %s\n", format_count(tree->n_left_out).text);
    g_string_append_c(text, '\n');
    loop_append_names(text, tables, loop, unit_ns, loop->log.limit);
}
