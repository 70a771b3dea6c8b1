#include "daemon/lib/report/difference.h"

#include <math.h>

static const struct {
    const char *word, *key;
    Emphasis emphasis;
} verdicts[] = {
    [VERDICT_NOISE] = { "within noise", "noise", EMPHASIS_DIM },
    [VERDICT_SLOWER] = { "slower", "slower", EMPHASIS_HOT },
    [VERDICT_FASTER] = { "faster", "faster", EMPHASIS_GOOD },
    [VERDICT_NEW] = { "new", "new", EMPHASIS_WARM },
    [VERDICT_GONE] = { "gone", "gone", EMPHASIS_WARM },
};

static bool has_spans(const Diff *diff) {
    for (guint i = 0; i < diff->names->len; i++)
        if (!diff_row_is_sampled(diff->names->pdata[i]))
            return true;
    return false;
}

/* Where there are spans, they say what the user wants judged, and samples only help to find the cause. */
static bool is_over_limit(const DiffView *view, const DiffRow *change) {
    return view->fail_over_percent >= 0 && diff_row_exceeds(change, view->fail_over_percent) &&
           !(diff_row_is_sampled(change) && has_spans(view->diff));
}

static const DiffRow *first_over_limit(const DiffView *view) {
    const GPtrArray *lists[] = { view->diff->names, view->diff->paths };
    for (size_t n = 0; n < G_N_ELEMENTS(lists); n++)
        for (guint i = 0; i < lists[n]->len; i++)
            if (is_over_limit(view, lists[n]->pdata[i]))
                return lists[n]->pdata[i];
    return NULL;
}

/* Returns the names from the top down, ending with NULL. Only the array is the caller's. */
static char **list_path(const DiffRow *change) {
    char **names = g_new0(char *, change->depth + 1);
    for (; change; change = change->parent)
        names[change->depth - 1] = (char *)change->name;
    return names;
}

static bool is_in_both(const DiffRow *change) {
    return change->before.tally.count && change->after.tally.count;
}

/* The label is the figure that is compared: the mean or the total, or a dash on the side that lacks the span.
 */
static void add_side(Row *row, const DiffView *view, const Figures *figures, double compared_ns) {
    row_add(row, "count", CELL_COUNT, (int64_t)figures->tally.count);
    row_add(row, "total_ns", CELL_DURATION, figures->tally.total_ns);
    row_add(row, "self_ns", CELL_DURATION, figures->tally.self_ns);
    row_add(row, "mean_ns", CELL_DURATION, llround(figures->mean_ns.value));
    row_add_label(row, "compared", EMPHASIS_NONE,
                  figures->tally.count ? format_time(llround(compared_ns), view->time_unit).text : "-");
}

static void fill_row(Row *row, const DiffView *view, const DiffRow *change, bool is_path, bool is_mixed) {
    Emphasis emphasis = verdicts[change->verdict].emphasis;
    g_autofree char **names = list_path(change), *path = g_strjoinv(" > ", names);
    if (is_path)
        row_add_texts(row, "path", names, change->depth);
    else
        row_add_text(row, "name", change->name);
    row_add(row, "sampled", CELL_BOOL, diff_row_is_sampled(change));
    row_add_label(row, "name", EMPHASIS_NONE,
                  diff_row_is_sampled(change) && is_mixed ? result_printf(row->result, "[sampled] %s", path)
                                                          : path);
    row_add_text(row, "verdict", verdicts[change->verdict].key);
    row_add_label(row, "verdict", emphasis,
                  is_over_limit(view, change) ? "TOO SLOW" : verdicts[change->verdict].word);
    row_add_real(row, "change", is_in_both(change) ? CELL_SHARE : CELL_UNKNOWN, change->change)->emphasis =
        emphasis;
    if (is_in_both(change))
        row_add_label(row, "change", emphasis, result_printf(row->result, "%+.1f%%", 100 * change->change));
    row_add(row, "over_limit", CELL_BOOL, is_over_limit(view, change));
    add_side(row_add_row(row, "a"), view, &change->before, change->before_ns);
    add_side(row_add_row(row, "b"), view, &change->after, change->after_ns);

    int64_t impact_ns = llround(change->impact_ns);
    row_add_label(row, "impact", EMPHASIS_NONE,
                  result_printf(row->result, "%s%s", impact_ns > 0 ? "+" : "",
                                format_time(impact_ns, view->time_unit).text));
}

static void add_table(Result *result, const DiffView *view, const GPtrArray *changes, bool are_paths) {
    bool of_spans = has_spans(view->diff), total = view->basis == BASIS_TOTAL || !of_spans;
    const Field fields[] = {
        { total ? "total A" : "mean A", "a.compared", 1 },
        { total ? "total B" : "mean B", "b.compared", 1 },
        { "change", "change" },
        { "self", "impact", 3 },
        { of_spans ? "calls A" : "samples A", "a.count", 2 },
        { of_spans ? "calls B" : "samples B", "b.count", 2 },
        { "verdict", "verdict" },
        { are_paths ? "call path" : "name", "name", .is_text = true },
        { NULL },
    };
    RowList *list = row_add_list(result->root, are_paths ? "paths" : "spans");
    RowList *table = result_add_table(result, fields);
    for (guint i = 0; i < changes->len; i++)
        if (i < view->max_rows || is_over_limit(view, changes->pdata[i]))
            fill_row(result_add_row(result, list, table), view, changes->pdata[i], are_paths, of_spans);
    if (table->rows->len < changes->len)
        table->footer = result_printf(result, "%s more; --rows shows them",
                                      format_count(changes->len - table->rows->len).text);
}

static const char *summarize(Result *result, const GPtrArray *names) {
    uint64_t counts[G_N_ELEMENTS(verdicts)] = { 0 };
    for (guint i = 0; i < names->len; i++)
        counts[((DiffRow *)names->pdata[i])->verdict]++;
    g_autoptr(GString) changed = g_string_new(NULL);
    for (Verdict verdict = VERDICT_SLOWER; verdict <= VERDICT_GONE; verdict++)
        if (counts[verdict] > 0)
            g_string_append_printf(changed, " %s %s,", format_count(counts[verdict]).text,
                                   verdicts[verdict].word);
    return result_printf(result, "Names:%s %s within noise.", changed->str,
                         format_count(counts[VERDICT_NOISE]).text);
}

void diff_view_fill(const DiffView *view, Result *result) {
    result->headline = summarize(result, view->diff->names);
    row_add_text(result->root, "compare", view->basis == BASIS_TOTAL ? "total" : "mean");
    add_table(result, view, view->diff->names, false);
    add_table(result, view, view->diff->paths, true);
    row_add(result->root, "over_limit", CELL_BOOL, first_over_limit(view) != NULL);
}

bool diff_view_pass_gate(const DiffView *view, GError **error) {
    bool shares_a_name = false;
    for (guint i = 0; i < view->diff->names->len; i++)
        shares_a_name |= is_in_both(view->diff->names->pdata[i]);
    if (view->fail_over_percent >= 0 && !shares_a_name)
        return fail(error, "the sources have no span name in common, so --fail-over has nothing to judge");

    const DiffRow *change = first_over_limit(view);
    if (!change)
        return true;
    g_autofree char **names = list_path(change), *path = g_strjoinv(" > ", names);
    return fail(error, "%s is %s slower, which is over the limit of %g%%", path,
                format_percent(change->change).text, view->fail_over_percent);
}
