/* The tree view: time by call path. Spans and sampled stacks measure the same time, so each get a table. */
#include <stdio.h>

#include "ctl/view/usd.h"
#include "daemon/lib/analysis/reshape.h"
#include "daemon/lib/capture/site_kinds.h"

typedef struct Tree {
    const Report *report;
    Aggregate *aggregate;
    Totals totals; /* of all that was selected, even where the tree holds one name's callers */
} Tree;

/* A node that is shown, with the figures to show for it. */
typedef struct Line {
    const Node *node;
    Tally tally;
    int64_t whole_ns;
} Line;

typedef enum Part {
    PART_SPANS = 1,
    PART_SAMPLES = 2,
} Part;

static Part part_of(const Node *node) {
    return node->kind == NODE_FRAME ? PART_SAMPLES : PART_SPANS;
}

static bool make_line(const Tree *tree, const Node *node, Part parts, Line *ret) {
    bool sampled = parts == PART_SAMPLES || node->kind == NODE_FRAME;
    *ret = (Line){ node, node->tally, sampled ? tree->totals.sampled_ns : tree->totals.span_ns };
    if (node->kind != NODE_THREAD)
        return part_of(node) & parts;

    bool has_children = false;
    ret->tally = (Tally){ 0 };
    for (const Node *child = node->first_child; child; child = child->next)
        if (part_of(child) & parts) {
            tally_merge_total(&ret->tally, &child->tally);
            has_children = true;
        }
    return has_children;
}

static GArray *choose_lines(const Tree *tree, Part parts) {
    const Report *report = tree->report;
    const Node *root = tree->aggregate->root;
    GArray *lines = g_array_new(false, false, sizeof(Line));
    for (const Node *node = root->first_child; node;) {
        Line line;
        bool shown = make_line(tree, node, parts, &line) &&
                     100 * view_share(line.tally.total_ns, line.whole_ns) >= report->min_percent;
        if (shown)
            g_array_append_val(lines, line);
        bool at_limit = report->depth > 0 && node->depth - report->by_thread >= report->depth;
        node = shown && !at_limit && !node->folded_into ? node_next(node, root) : node_after(node, root);
    }
    return lines;
}

static char *label_of(const Tree *tree, const Node *node) {
    if (node->kind == NODE_THREAD)
        return view_thread_label(tree->aggregate->tables, node->name);
    const char *name = aggregate_name(tree->aggregate, node);
    if (node->folded_into)
        return g_strconcat("[", name, "]", NULL);
    bool is_caller = tree->report->callers && node->parent->kind > NODE_THREAD;
    return g_strconcat(is_caller ? "<- " : "", node->has_folded_calls ? "*" : "", name,
                       node->kind == NODE_ASYNC ? " (async)" : "", NULL);
}

static void add_line(Table *table, const Tree *tree, const Line *line, unsigned n_figures) {
    const Node *node = line->node;
    if (node->folded_into) {
        for (unsigned i = 0; i < n_figures; i++)
            table_add(table, STYLE_PLAIN, "");
    } else {
        view_add_tally(table, tree->report, &line->tally, line->whole_ns);
        view_add_states(table, tree->report, &line->tally);
    }
    g_autofree char *label = label_of(tree, node);
    Style style = node->kind == NODE_THREAD ? STYLE_CYAN : node->folded_into ? STYLE_DIM : STYLE_PLAIN;
    table_add_nested(table, style, node->depth - 1, label);
}

static void print_table(const Tree *tree, Part part) {
    const Column columns[] = {
        TALLY_COLUMNS(part == PART_SAMPLES ? "samples" : "count"),
        STATE_COLUMNS,
        { part == PART_SAMPLES ? "sampled stack" : "name", COLUMN_TEXT },
        { NULL },
    };
    g_autoptr(GArray) lines = choose_lines(tree, part);
    g_autoptr(Table) table = table_new(columns);
    for (guint i = 0; i < lines->len; i++)
        add_line(table, tree, &g_array_index(lines, Line, i), G_N_ELEMENTS(columns) - 2);
    if (lines->len > 0)
        table_print(table);
}

static void print_text(const Tree *tree) {
    print_table(tree, PART_SPANS);
    if (tree->totals.n_spans > 0 && tree->totals.n_samples > 0)
        putchar('\n');
    print_table(tree, PART_SAMPLES);
}

static void print_usd(const Tree *tree) {
    g_autoptr(GArray) lines = choose_lines(tree, PART_SPANS | PART_SAMPLES);
    usd_print_tree_header(tree->report);
    for (guint i = 0; i < lines->len && !ferror(stdout); i++)
        usd_print_node(tree->report, tree->aggregate, g_array_index(lines, Line, i).node);
    putchar('\n');
}

static void json_line(Json *json, const Tree *tree, const Line *line, int64_t parent) {
    static const char *const kinds[] = {
        [NODE_THREAD] = "thread", [NODE_SPAN] = "span", [NODE_ASYNC] = "async", [NODE_FRAME] = "frame"
    };
    const Node *node = line->node;
    json_open_object(json, NULL);
    json_text(json, "name", aggregate_name(tree->aggregate, node));
    json_text(json, "kind", node->folded_into ? "recursion" : kinds[node->kind]);
    json_uint(json, "depth", node->depth - 1);
    if (parent < 0)
        json_text(json, "parent", NULL);
    else
        json_int(json, "parent", parent);
    if (node->kind == NODE_THREAD)
        view_json_thread(json, tree->aggregate->tables, node->name);
    view_json_tally(json, tree->report, node->folded_into ? &(Tally){ 0 } : &line->tally, line->whole_ns);
    json_close_object(json);
}

/* A list with parents' positions rather than nested objects, since JSON parsers limit nesting. */
static void print_json(const Tree *tree) {
    g_autofree int64_t *positions = g_new(int64_t, tree->aggregate->nodes->len);
    int64_t n_printed = 0;
    positions[tree->aggregate->root->id] = -1;

    Json *json = json_begin(false);
    view_json_totals(json, tree->report, &tree->totals);
    json_open_array(json, "nodes");
    for (Part part = PART_SPANS; part <= PART_SAMPLES; part++) {
        g_autoptr(GArray) lines = choose_lines(tree, part);
        for (guint i = 0; i < lines->len; i++) {
            const Line *line = &g_array_index(lines, Line, i);
            positions[line->node->id] = n_printed++;
            json_line(json, tree, line, positions[line->node->parent->id]);
        }
    }
    json_close_array(json);
    json_end(json);
}

static int compare_nodes(const void *first, const void *second, void *context) {
    const Tree *tree = context;
    const Node *a = first, *b = second;
    if (tree->report->sort == SORT_NAME)
        return strcmp(aggregate_name(tree->aggregate, a), aggregate_name(tree->aggregate, b));
    if (tree->report->sort == SORT_FIRST && tree->report->usd_style)
        return usd_compare_threads(tree->aggregate, a, b);
    return view_compare(&a->tally, &b->tally, tree->report->sort);
}

static bool turn_to_callers(Tree *tree, GError **error) {
    const Report *report = tree->report;
    Aggregate *callers = aggregate_callers(tree->aggregate, report->callers, report->depth);
    aggregate_free(tree->aggregate);
    tree->aggregate = callers;
    if (callers->root->first_child)
        return true;

    g_autofree char *near =
        near_site_names(report->callers, callers->tables, SITE_KINDS_OF_SPANS | SITE_KIND_BIT(FRAME));
    return fail(error, "found no span named '%s'%s%s", report->callers,
                near ? "; the nearest names are " : "", near ?: "");
}

static bool build(Tree *tree, GError **error) {
    const Report *report = tree->report;
    double cost_ns = 0;
    if (report->adjust_overhead && !view_scope_cost(report, &cost_ns, error))
        return false;
    if (!query_walk(&report->query, report->capture, &tree->aggregate->sink, error))
        return false;

    aggregate_finish(tree->aggregate);
    if (report->usd_style)
        usd_measure_threads(tree->aggregate);
    if (report->adjust_overhead)
        aggregate_adjust_overhead(tree->aggregate, cost_ns,
                                  tables_about(tree->aggregate->tables)->clock_quantum_ns);
    if (report->adjust_overhead && !report->usd_style)
        aggregate_finish(tree->aggregate);
    tree->totals = tree->aggregate->totals;

    if (report->callers && !turn_to_callers(tree, error))
        return false;
    if (report->fold_recursion && !aggregate_fold_recursion(tree->aggregate, error))
        return false;
    aggregate_sort(tree->aggregate, compare_nodes, tree);
    return true;
}

bool view_tree(const Report *report, GError **error) {
    Tree tree = { report, aggregate_new(capture_tables(report->capture), report->by_thread) };
    bool built = build(&tree, error);
    if (built) {
        (report->json ? print_json : report->usd_style ? print_usd : print_text)(&tree);
        view_say_totals(report, &tree.totals);
    }
    aggregate_free(tree.aggregate);
    return built;
}
