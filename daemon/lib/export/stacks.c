#include "daemon/lib/export/stacks.h"

#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/export/notes.h"

static bool cut_deep_paths(Aggregate *aggregate) {
    bool any = false;
    for (Node *node = aggregate->root; node; node = node_next(node, aggregate->root)) {
        if (node->depth != limits.stack_depth + (unsigned)aggregate->by_thread || !node->first_child)
            continue;
        node->tally.self_ns = node->tally.total_ns;
        node->tally.self_watched_ns = node->tally.watched_ns;
        node->tally.self_off_cpu = node->tally.off_cpu;
        node->first_child = node->last_child = NULL;
        any = true;
    }
    return any;
}

void stacks_warn_of_loss(Export *export, const Totals *totals) {
    if (totals->n_lost > 0)
        export_warn(export, "lost events, whose time went to the spans around them: %s",
                    format_count(totals->n_lost).text);
    if (totals->n_incomplete > 0)
        export_warn(export, "incomplete spans, of which the known part counts: %s",
                    format_count(totals->n_incomplete).text);
}

Aggregate *stacks_collect(Export *export, bool by_thread, GError **error) {
    g_autoptr(Aggregate) aggregate = aggregate_new(export->tables, by_thread);
    if (!export_walk(export, &aggregate->sink, error))
        return NULL;

    aggregate_finish(aggregate);
    stacks_warn_of_loss(export, &aggregate->totals);
    if (cut_deep_paths(aggregate))
        note_left_out(export,
                      "stacks stop at %u levels (--max-stack-depth); the time below went to the last level",
                      (unsigned)limits.stack_depth);
    return g_steal_pointer(&aggregate);
}
