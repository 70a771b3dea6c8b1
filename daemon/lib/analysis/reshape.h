/* What reports do to an aggregate tree once it is built. */
#pragma once

#include "daemon/lib/analysis/aggregate.h"

#define CALLERS_DEFAULT_DEPTH 256

/*
 * Takes the cost of one scope off a node for each call below it. A node whose mean length is within 20 ticks
 * of the clock is noise: its times become 0 and count as its parent's own.
 */
void aggregate_adjust_overhead(Aggregate *aggregate, double scope_cost_ns, double clock_quantum_ns);

/*
 * Merges each node into its nearest ancestor of the same name, as OpenUSD's reporter does. The node stays as
 * a marker, with `folded_into` set, and its children no longer count. The ancestor gains the counts and self
 * times, but keeps its total. Fails if that would more than double the tree, --max-folded-paths aside.
 */
bool aggregate_fold_recursion(Aggregate *aggregate, GError **error);

/*
 * Returns the tree upside down, with the name at the top and each node's callers below it, to `depth` levels.
 * Every node holds the figures of those spans of the name that were reached through the node's callers.
 */
Aggregate *aggregate_callers(const Aggregate *aggregate, const char *name, uint64_t depth);
