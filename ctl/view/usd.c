#include "ctl/view/usd.h"

#include <inttypes.h>
#include <stdio.h>

#include "ctl/view/result.h"

#define MARKER_MARGIN 43

static void print_milliseconds(const Row *row, const char *key, uint64_t iterations) {
    int64_t ns = row_find(row, key, false)->integer;
    if (ns == 0)
        printf("%13s", "");
    else
        printf("%9.3f ms ", (double)ns / 1e6 / (double)iterations);
}

static void print_samples(uint64_t count, uint64_t iterations) {
    int width = iterations > 1 ? 10 : 7;
    if (count == 0)
        printf("%*s", width + (int)strlen(" samples "), "");
    else
        printf("%*.*f samples ", width, iterations > 1 ? 3 : 0, (double)count / (double)iterations);
}

static void print_node(const Row *row, uint64_t iterations) {
    const Cell *name = row_find(row, "name", true);
    bool is_marker = g_str_equal(row_find(row, "kind", false)->text, "recursion");
    if (is_marker) {
        printf("%*s", MARKER_MARGIN, "");
    } else {
        print_milliseconds(row, "total_ns", iterations);
        print_milliseconds(row, "self_ns", iterations);
        print_samples(row_find(row, "count", false)->integer, iterations);
        putchar(' ');
    }
    for (unsigned i = 0; i < 2 * (name->depth + 1) - is_marker; i++)
        putchar_unlocked(i % 4 == 2 ? '|' : ' ');
    print_line("%s%s", is_marker ? " " : "", name->text);
}

static void print_tree(const GPtrArray *rows, uint64_t iterations) {
    if (iterations > 1)
        printf("\nNumber of iterations: %" PRIu64 "\n", iterations);
    printf("\nTree view  ==============\n%s\n", iterations > 1
                                                    ? "  incl./iter   excl./iter       samples/iter"
                                                    : "   inclusive    exclusive        ");
    for (guint i = 0; i < rows->len && !ferror(stdout); i++)
        print_node(rows->pdata[i], iterations);
}

/* The layout has one list, with the largest last. So it shows samples only where there are no spans. */
static void print_times(const RowList *table, uint64_t iterations) {
    printf("\nTotal time for each key ==============\n");
    for (guint i = table ? table->rows->len : 0; i-- > 0;) {
        const Row *row = table->rows->pdata[i];
        if (row_find(row, "total_ns", false)->integer == 0)
            continue;
        print_milliseconds(row, "total_ns", iterations);
        print_line("%s", row_find(row, "name", true)->text);
    }
}

void usd_print(const Result *result, uint64_t iterations) {
    const Cell *nodes = row_find(result->root, "nodes", false);
    if (nodes)
        print_tree(nodes->list->rows, iterations);
    else
        print_times(result->tables->len > 0 ? result->tables->pdata[0] : NULL, iterations);
    putchar('\n');
    result_say_warnings(result);
}
