#include "daemon/lib/report/usd_threads.h"

#include <inttypes.h>

void usd_measure_threads(Aggregate *aggregate) {
    for (Node *node = aggregate->root->first_child; node; node = node->next) {
        if (node->kind != NODE_THREAD)
            continue;
        int64_t extent_ns = aggregate_thread_extent(aggregate, node->name) ?: node->tally.total_ns;
        node->tally = (Tally){ 1, extent_ns, MAX(extent_ns - node->tally.total_ns, 0) };
    }
}

/* A trace that came from OpenUSD has its labels as the threads' names. */
char *usd_thread_label(const Tables *tables, uint32_t id) {
    const Thread *thread = tables_thread(tables, id);
    if (g_str_equal(thread->name, "Main Thread") || g_str_has_prefix(thread->name, "Thread "))
        return g_strdup(thread->name);
    if (thread->tid == tables_process(tables, thread->process)->pid)
        return g_strdup("Main Thread");
    return g_strdup_printf("Thread %" PRId64, thread->tid);
}

int usd_compare_threads(const Aggregate *aggregate, const Node *a, const Node *b) {
    if (a->kind != NODE_THREAD || b->kind != NODE_THREAD)
        return 0;
    g_autofree char *first = usd_thread_label(aggregate->tables, a->name);
    g_autofree char *second = usd_thread_label(aggregate->tables, b->name);
    return (int)strlen(first) - (int)strlen(second) ?: strcmp(first, second);
}
