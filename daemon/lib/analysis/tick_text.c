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

typedef struct TextTable {
    const Tables *tables;
    const TickLoop *loop;
    int64_t unit_ns;
    GPtrArray *cells;
} TextTable;

char *ticker_text(const Ticker *who) {
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "'%s'", who->tick);
    if (who->tid != who->pid)
        g_string_append_printf(text, " on %s (%" PRId64 ")", *who->thread ? who->thread : "thread", who->tid);
    g_string_append_printf(text, " of %s (%" PRId64 ")", *who->process ? who->process : "process", who->pid);
    return text_printable(text->str);
}

static void add_text(TextTable *table, const char *text) {
    g_ptr_array_add(table->cells, g_strdup(text));
}

static void add_time(TextTable *table, double ns) {
    int decimals = table->unit_ns == NS_PER_S ? 6 : 3;
    if (table->unit_ns == 1)
        decimals = 0;
    g_ptr_array_add(table->cells, g_strdup_printf("%.*f", decimals, ns / (double)table->unit_ns));
}

static void add_lengths(TextTable *table, Lengths lengths) {
    const int64_t times[] = { lengths.min_ns, lengths_mean(&lengths), lengths.max_ns };
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
        if (lengths.count > 0)
            add_time(table, (double)times[i]);
        else
            add_text(table, "-");
    add_text(table, format_count(lengths.count).text);
}

static void finish_row(TextTable *table, uint32_t site, uint32_t depth, const char *suffix) {
    const TickName *name = loop_find_name(table->loop, tables_name_id(table->tables, site));
    add_lengths(table, name ? loop_recent(table->loop, name) : (Lengths){ 0 });
    add_lengths(table, name ? name->lifetime : (Lengths){ 0 });

    g_autofree char *printable = text_printable(tables_site(table->tables, site)->name);
    g_autofree char *level = depth > MAX_INDENTED_DEPTH ? g_strdup_printf("(%u) ", depth) : NULL;
    g_ptr_array_add(table->cells, g_strdup_printf("%*s%s%s%s", 2 * (int)MIN(depth, MAX_INDENTED_DEPTH), "",
                                                  level ?: "", printable, suffix));
}

static TextTable table_open(const Tables *tables, const TickLoop *loop, int64_t unit_ns,
                            const char *first_title, const char *second_title) {
    TextTable table = { tables, loop, unit_ns, g_ptr_array_new_with_free_func(g_free) };
    const char *titles[] = { first_title, second_title, "min", "mean",  "max", "count",
                             "min",       "mean",       "max", "count", "span" };
    for (size_t i = 0; i < N_CELLS; i++)
        add_text(&table, titles[i]);
    return table;
}

static const char *gutter_before(size_t column) {
    return column == RECENT_COLUMN || column == LIFETIME_COLUMN || column == N_FIGURES ? " | " : "  ";
}

static void append_group_titles(GString *text, const TextTable *table, const int *widths) {
    g_autofree char *recent =
        g_strdup_printf("last %s ticks", format_count(loop_n_recent_ticks(table->loop)).text);
    const char *const units[] = { "in ns", "in us", "in ms", "in s" };
    const char *unit =
        units[(table->unit_ns >= NS_PER_US) + (table->unit_ns >= NS_PER_MS) + (table->unit_ns >= NS_PER_S)];
    const char *titles[N_FIGURES] = { unit, [RECENT_COLUMN] = recent, [LIFETIME_COLUMN] = "lifetime" };
    for (size_t first = 0, end; first < N_FIGURES; first = end) {
        int width = widths[first];
        for (end = first + 1; end < N_FIGURES && !titles[end]; end++)
            width += (int)strlen(gutter_before(end)) + widths[end];
        g_string_append_printf(text, "%s%-*s", gutter_before(first), width, titles[first]);
    }
    g_string_append(text, " |\n");
}

static void table_close(TextTable *table, GString *text) {
    g_autoptr(GPtrArray) cells = table->cells;
    int widths[N_CELLS] = { 0 };
    for (guint i = 0; i < cells->len; i++)
        if (i % N_CELLS < N_FIGURES)
            widths[i % N_CELLS] = MAX(widths[i % N_CELLS], (int)strlen(cells->pdata[i]));

    append_group_titles(text, table, widths);
    for (guint i = 0; i < cells->len; i++)
        g_string_append_printf(text, "%s%*s%s", gutter_before(i % N_CELLS), widths[i % N_CELLS],
                               (char *)cells->pdata[i], i % N_CELLS == N_FIGURES ? "\n" : "");
}

void loop_append_names(GString *text, const Tables *tables, const TickLoop *loop, int64_t unit_ns,
                       uint32_t max_names) {
    g_autoptr(GPtrArray) names = loop_names_by_time(loop);
    double n_ticks = (double)loop_n_recent_ticks(loop);
    TextTable table = table_open(tables, loop, unit_ns, "per tick", "calls");
    for (guint i = 0; i < MIN(names->len, max_names); i++) {
        const TickName *name = names->pdata[i];
        Lengths recent = loop_recent(loop, name);
        add_time(&table, (double)recent.outermost_ns / n_ticks);
        g_ptr_array_add(table.cells, g_strdup_printf("%.2f", (double)recent.count / n_ticks));
        finish_row(&table, name->name, 0, "");
    }
    table_close(&table, text);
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
    TextTable table = table_open(tables, loop, unit_ns, "offset", "length");
    for (const LoggedSpan *span = tree->spans; span < tree->spans + tree->n_spans; span++) {
        add_time(&table, (double)(span->begin_ns - tick->begin_ns));
        add_time(&table, (double)span->length_ns);
        finish_row(&table, span->site, span->depth - tick->depth, logged_span_suffix(span));
    }
    table_close(&table, text);
    if (tree->n_left_out > 0)
        g_string_append_printf(text, "  short spans not shown: %s\n", format_count(tree->n_left_out).text);
    g_string_append_c(text, '\n');
    loop_append_names(text, tables, loop, unit_ns, loop->log.limit);
}
