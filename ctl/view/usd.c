#include "ctl/view/usd.h"

#include <inttypes.h>
#include <stdio.h>

#include "ctl/cli/cli.h"

#define MARKER_MARGIN 43

void usd_measure_threads(Aggregate *aggregate) {
    for (Node *node = aggregate->root->first_child; node; node = node->next) {
        if (node->kind != NODE_THREAD)
            continue;
        int64_t extent_ns = aggregate_thread_extent(aggregate, node->name) ?: node->tally.total_ns;
        node->tally = (Tally){ 1, extent_ns, MAX(extent_ns - node->tally.total_ns, 0) };
    }
}

/* A trace that came from OpenUSD has its labels as the threads' names. */
static char *thread_label(const Tables *tables, uint32_t id) {
    const Thread *thread = tables_thread(tables, id);
    if (g_str_equal(thread->name, "Main Thread") || g_str_has_prefix(thread->name, "Thread "))
        return text_printable(thread->name);
    if (thread->tid == tables_process(tables, thread->process)->pid)
        return g_strdup("Main Thread");
    return g_strdup_printf("Thread %" PRId64, thread->tid);
}

int usd_compare_threads(const Aggregate *aggregate, const Node *a, const Node *b) {
    if (a->kind != NODE_THREAD || b->kind != NODE_THREAD)
        return 0;
    g_autofree char *first = thread_label(aggregate->tables, a->name);
    g_autofree char *second = thread_label(aggregate->tables, b->name);
    return (int)strlen(first) - (int)strlen(second) ?: strcmp(first, second);
}

void usd_print_tree_header(const Report *report) {
    if (report->iterations > 1)
        printf("\nNumber of iterations: %" PRIu64 "\n", report->iterations);
    printf("\nTree view  ==============\n%s\n", report->iterations > 1
                                                    ? "  incl./iter   excl./iter       samples/iter"
                                                    : "   inclusive    exclusive        ");
}

static void print_milliseconds(const Report *report, int64_t ns) {
    if (ns == 0)
        printf("%13s", "");
    else
        printf("%9.3f ms ", (double)ns / 1e6 / (double)report->iterations);
}

static void print_samples(const Report *report, uint64_t count) {
    int width = report->iterations > 1 ? 10 : 7;
    if (count == 0)
        printf("%*s", width + (int)strlen(" samples "), "");
    else
        printf("%*.*f samples ", width, report->iterations > 1 ? 3 : 0,
               (double)count / (double)report->iterations);
}

static void print_indent(unsigned width) {
    for (unsigned i = 0; i < width; i++)
        putchar_unlocked(i % 4 == 2 ? '|' : ' ');
}

void usd_print_node(const Report *report, const Aggregate *aggregate, const Node *node) {
    g_autofree char *name = node->kind == NODE_THREAD ? thread_label(aggregate->tables, node->name)
                                                      : text_printable(aggregate_name(aggregate, node));
    if (node->folded_into) {
        printf("%*s", MARKER_MARGIN, "");
        print_indent(2 * node->depth - 1);
        printf(" [%s]\n", name);
        return;
    }
    print_milliseconds(report, node->tally.total_ns);
    print_milliseconds(report, node->tally.self_ns);
    print_samples(report, node->tally.count);
    putchar(' ');
    print_indent(2 * node->depth);
    printf("%s%s\n", node->has_folded_calls ? "*" : "", name);
}

void usd_print_times_header(void) {
    printf("\nTotal time for each key ==============\n");
}

void usd_print_time(const Report *report, const char *name, int64_t ns) {
    if (ns == 0)
        return;
    g_autofree char *printable = text_printable(name);
    print_milliseconds(report, ns);
    puts(printable);
}
