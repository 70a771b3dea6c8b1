#include "daemon/lib/export/html/flame.h"

#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"

#define ROW_HEIGHT 20
#define HEADER_HEIGHT 56
#define DRAWING_WIDTH 1200 /* Viewers that run no script draw the graph this wide. */
#define FINEST_WIDTH 1e-5

static int compare_names(const void *first, const void *second, void *aggregate) {
    const Node *a = first, *b = second;
    return (int)a->kind - (int)b->kind ?: strcmp(aggregate_name(aggregate, a), aggregate_name(aggregate, b));
}

/* Widths come from self times rather than totals,
 * since spans with explicit times may outlast their parents. */
static double *measure_widths(const Aggregate *aggregate) {
    double *widths = g_new0(double, aggregate->nodes->len);
    for (guint id = aggregate->nodes->len; id-- > 0;) {
        const Node *node = aggregate->nodes->pdata[id];
        widths[id] += (double)node->tally.self_ns;
        if (node->parent)
            widths[node->parent->id] += widths[id];
    }
    double whole = MAX(widths[aggregate->root->id], 1);
    for (guint id = 0; id < aggregate->nodes->len; id++)
        widths[id] /= whole;
    return widths;
}

static bool is_drawn(const Flame *flame, const Node *node) {
    return flame->widths[node->id] >= flame->min_width && node->depth <= limits.flame_depth;
}

static bool fits(Flame *flame) {
    const Node *root = flame->aggregate->root;
    unsigned n_frames = 0;
    flame->height = flame->n_left_out = 0;
    for (const Node *node = root; node; node = node_next(node, root))
        if (is_drawn(flame, node)) {
            n_frames++;
            flame->height = MAX(flame->height, (node->depth + 1) * ROW_HEIGHT);
        } else if (flame->widths[node->id] > 0) {
            flame->n_left_out++;
        }
    return n_frames <= limits.flame_frames;
}

Flame *flame_new(Aggregate *aggregate) {
    aggregate_sort(aggregate, compare_names, aggregate);
    Flame *flame = g_new(Flame, 1);
    *flame = (Flame){ aggregate, measure_widths(aggregate), FINEST_WIDTH };
    while (!fits(flame))
        flame->min_width *= 2;
    return flame;
}

void flame_free(Flame *flame) {
    if (flame)
        g_free(flame->widths);
    g_free(flame);
}

static const char *counted_noun(NodeKind kind) {
    if (kind == NODE_FRAME)
        return "sample";
    return kind == NODE_ASYNC ? "async span" : "call";
}

static void write_tooltip(const Flame *flame, Output *output, const Node *node) {
    const Tally *tally = &node->tally;
    markup_text(output, aggregate_name(flame->aggregate, node));
    output_printf(output, "\n%s (%.2f%%)", format_duration(tally->total_ns).text,
                  100 * flame->widths[node->id]);
    if (node->kind != NODE_ROOT)
        output_printf(output, ", self %s, %s %s%s", format_duration(tally->self_ns).text,
                      format_count(tally->count).text, counted_noun(node->kind),
                      tally->count == 1 ? "" : "s");
    if (tally->watched_ns > 0)
        output_printf(output, "\nrunning %s, preempted %s, blocked %s",
                      format_duration(running_time(tally->watched_ns, tally->off_cpu)).text,
                      format_duration(tally->off_cpu.preempted_ns).text,
                      format_duration(tally->off_cpu.blocked_ns).text);
}

/* Spans are warm, async spans blue and sampled frames green. A name has the same shade everywhere. */
static void write_colour(Output *output, NodeKind kind, const char *name) {
    unsigned shade = g_str_hash(name) * 2654435761U >> 8, a = shade & 63, b = shade >> 8 & 31;
    if (kind == NODE_ROOT)
        output_text(output, "#cfd4dc");
    else if (kind == NODE_ASYNC)
        output_printf(output, "#%02x%02x%02x", 120 + a, 175 + b, 245);
    else if (kind == NODE_FRAME)
        output_printf(output, "#%02x%02x%02x", 120 + a, 205 + b / 2, 130 + b);
    else
        output_printf(output, "#%02x%02x%02x", 250, 140 + a + a / 4, 85 + b);
}

/* Each frame is an <svg> of its own, which clips the name, whatever the font and the window's width. */
static void write_frame(const Flame *flame, Output *output, const Node *node, double x) {
    const char *name = aggregate_name(flame->aggregate, node);
    output_printf(output, "<svg class=\"frame\" x=\"%.6f%%\" y=\"%u\" width=\"%.6f%%\" height=\"%u\"><title>",
                  100 * x, node->depth * ROW_HEIGHT, 100 * flame->widths[node->id], ROW_HEIGHT);
    write_tooltip(flame, output, node);
    if (flame->tints && flame->tints[node->id].note) {
        output_text(output, "\n");
        markup_text(output, flame->tints[node->id].note);
    }
    output_text(output, "</title><rect width=\"100%\" height=\"100%\" rx=\"3\" fill=\"");
    if (flame->tints)
        output_printf(output, "#%06x", flame->tints[node->id].colour);
    else
        write_colour(output, node->kind, name);
    output_text(output, "\"/><text x=\"5\" y=\"14\">");
    markup_text(output, name);
    output_text(output, "</text></svg>\n");
}

void flame_write(const Flame *flame, Output *output, unsigned y) {
    const Node *root = flame->aggregate->root;
    g_autofree double *next_x = g_new0(double, limits.flame_depth + 2);
    output_printf(output, "<svg id=\"flame\" y=\"%u\" width=\"100%%\" height=\"%u\">\n", y, flame->height);
    for (const Node *node = root; node;) {
        bool drawn = is_drawn(flame, node);
        if (drawn) {
            write_frame(flame, output, node, next_x[node->depth]);
            next_x[node->depth + 1] = next_x[node->depth];
        }
        next_x[node->depth] += flame->widths[node->id];
        node = drawn ? node_next(node, root) : node_after(node, root);
    }
    output_text(output, "</svg>\n");
}

void flame_write_caption(const Flame *flame, Output *output) {
    const Totals *totals = &flame->aggregate->totals;
    output_text(output, flame->height > 0 ? "Width is time, over all threads. Click a frame to zoom."
                                          : "No time was recorded.");
    if (totals->n_spans > 0 && totals->n_samples > 0 && !flame->tints)
        output_text(output, " Green frames are sampled stacks, which cover the same time as the spans.");
    if (flame->n_left_out > 0)
        output_printf(output,
                      " Too narrow or too deep to draw: %s (see --max-flame-frames and --max-flame-depth).",
                      format_count(flame->n_left_out).text);
    if (totals->n_lost > 0)
        output_printf(output, " Lost events: %s.", format_count(totals->n_lost).text);
    if (totals->n_incomplete > 0)
        output_printf(output, " Incomplete spans: %s.", format_count(totals->n_incomplete).text);
}

void flame_write_file(const Flame *flame, Output *output, const char *title, const char *notes) {
    output_printf(output,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%u\" height=\"%u\">\n<style>\n",
                  DRAWING_WIDTH, HEADER_HEIGHT + flame->height);
    output_text(output, web_flame_css);
    output_text(output, "</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n"
                        "<text id=\"heading\" x=\"6\" y=\"23\">");
    markup_text(output, title);
    output_text(output, "</text>\n<text id=\"caption\" x=\"6\" y=\"43\">");
    markup_text(output, notes);
    flame_write_caption(flame, output);
    output_text(output, "</text>\n");
    flame_write(flame, output, HEADER_HEIGHT);
    output_text(output, "<script><![CDATA[\n");
    output_text(output, web_flame_js);
    output_text(output, "]]></script>\n</svg>\n");
}
