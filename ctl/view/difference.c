#include "ctl/view/difference.h"

#include <math.h>
#include <stdio.h>

#include "ctl/cli/json.h"
#include "ctl/cli/table.h"

static const struct {
    const char *word, *key;
    Style style;
} verdicts[] = {
    [VERDICT_NOISE] = { "within noise", "noise", STYLE_DIM },
    [VERDICT_SLOWER] = { "slower", "slower", STYLE_RED },
    [VERDICT_FASTER] = { "faster", "faster", STYLE_GREEN },
    [VERDICT_NEW] = { "new", "new", STYLE_YELLOW },
    [VERDICT_GONE] = { "gone", "gone", STYLE_YELLOW },
};

bool diff_view_fails(const DiffView *view, const DiffRow *row) {
    return view->fail_over_percent >= 0 && diff_row_exceeds(row, view->fail_over_percent);
}

/* From the top down, ending with NULL. */
static const char **list_path(const DiffRow *row) {
    const char **names = g_new0(const char *, row->depth + 1);
    for (; row; row = row->parent)
        names[row->depth - 1] = row->name;
    return names;
}

char *diff_row_path(const DiffRow *row) {
    g_autofree const char **names = list_path(row);
    return g_strjoinv(" > ", (char **)names);
}

static bool is_in_both(const DiffRow *row) {
    return row->verdict != VERDICT_NEW && row->verdict != VERDICT_GONE;
}

static void add_time(Table *table, const DiffView *view, const Figures *figures, double ns) {
    table_add(table, STYLE_PLAIN,
              figures->tally.count ? format_time(llround(ns), view->time_unit).text : "-");
}

static void add_row(Table *table, const DiffView *view, const DiffRow *row) {
    Style style = verdicts[row->verdict].style;
    add_time(table, view, &row->before, row->before_ns);
    add_time(table, view, &row->after, row->after_ns);
    if (is_in_both(row))
        table_addf(table, style, "%+.1f%%", 100 * row->change);
    else
        table_add(table, style, "-");
    int64_t impact_ns = llround(row->impact_ns);
    table_addf(table, STYLE_PLAIN, "%s%s", impact_ns > 0 ? "+" : "",
               format_time(impact_ns, view->time_unit).text);
    table_add(table, STYLE_PLAIN, format_count(row->before.tally.count).text);
    table_add(table, STYLE_PLAIN, format_count(row->after.tally.count).text);
    table_add(table, style, diff_view_fails(view, row) ? "TOO SLOW" : verdicts[row->verdict].word);
    g_autofree char *path = diff_row_path(row);
    table_add(table, STYLE_PLAIN, path);
}

/* A row that fails the gate is shown however far down it is. */
static void print_rows(const DiffView *view, const GPtrArray *rows, const char *title) {
    bool total = view->basis == BASIS_TOTAL;
    const Column columns[] = {
        { total ? "total A" : "mean A", COLUMN_NUMBER, 1 },
        { total ? "total B" : "mean B", COLUMN_NUMBER, 1 },
        { "change", COLUMN_NUMBER },
        { "self", COLUMN_NUMBER, 3 },
        { "calls A", COLUMN_NUMBER, 2 },
        { "calls B", COLUMN_NUMBER, 2 },
        { "verdict", COLUMN_NUMBER },
        { title, COLUMN_TEXT },
        { NULL },
    };
    g_autoptr(Table) table = table_new(columns);
    uint64_t n_hidden = 0;
    for (unsigned i = 0; i < rows->len; i++)
        if (i < view->max_rows || diff_view_fails(view, rows->pdata[i]))
            add_row(table, view, rows->pdata[i]);
        else
            n_hidden++;
    putchar('\n');
    table_print(table);
    if (n_hidden > 0)
        printf("%s%s more; --rows shows them%s\n", style_on(STYLE_DIM), format_count(n_hidden).text,
               style_off(STYLE_DIM));
}

static void print_summary(const GPtrArray *names) {
    uint64_t counts[G_N_ELEMENTS(verdicts)] = { 0 };
    for (unsigned i = 0; i < names->len; i++)
        counts[((DiffRow *)names->pdata[i])->verdict]++;
    printf("Names:");
    for (Verdict verdict = VERDICT_SLOWER; verdict <= VERDICT_GONE; verdict++)
        if (counts[verdict] > 0)
            printf(" %s %s,", format_count(counts[verdict]).text, verdicts[verdict].word);
    printf(" %s within noise.\n", format_count(counts[VERDICT_NOISE]).text);
}

void print_diff(const DiffView *view) {
    print_summary(view->diff->names);
    print_rows(view, view->diff->names, "name");
    print_rows(view, view->diff->paths, "call path");
}

static void put_figures(Json *json, const char *key, const Figures *figures) {
    json_open_object(json, key);
    json_uint(json, "count", figures->tally.count);
    json_int(json, "total_ns", figures->tally.total_ns);
    json_int(json, "self_ns", figures->tally.self_ns);
    json_int(json, "mean_ns", llround(figures->mean_ns.value));
    json_close_object(json);
}

static void put_path(Json *json, const DiffRow *row) {
    g_autofree const char **names = list_path(row);
    json_open_array(json, "path");
    for (const char **name = names; *name; name++)
        json_text(json, NULL, *name);
    json_close_array(json);
}

static bool put_rows(Json *json, const DiffView *view, const char *key, const GPtrArray *rows) {
    bool failed = false;
    json_open_array(json, key);
    for (unsigned i = 0; i < rows->len; i++) {
        const DiffRow *row = rows->pdata[i];
        json_open_object(json, NULL);
        if (rows == view->diff->paths)
            put_path(json, row);
        else
            json_text(json, "name", row->name);
        json_text(json, "verdict", verdicts[row->verdict].key);
        json_double(json, "change", is_in_both(row) ? row->change : NAN);
        json_bool(json, "over_limit", diff_view_fails(view, row));
        put_figures(json, "a", &row->before);
        put_figures(json, "b", &row->after);
        json_close_object(json);
        failed |= diff_view_fails(view, row);
    }
    json_close_array(json);
    return failed;
}

void print_diff_json(const DiffView *view) {
    Json *json = json_begin(false);
    json_text(json, "compare", view->basis == BASIS_TOTAL ? "total" : "mean");
    bool names_failed = put_rows(json, view, "spans", view->diff->names);
    bool paths_failed = put_rows(json, view, "paths", view->diff->paths);
    json_bool(json, "over_limit", names_failed || paths_failed);
    json_end(json);
}
