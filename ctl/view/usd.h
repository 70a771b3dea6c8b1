/* The text layouts of OpenUSD's TraceReporter, to the byte, for the scripts and tools that read them. */
#pragma once

#include "ctl/view/view.h"
#include "daemon/lib/analysis/aggregate.h"

/* Gives each thread's node the figures that OpenUSD shows: one sample, as long as the thread's extent. */
void usd_measure_threads(Aggregate *aggregate);
/* Orders threads by label. Other nodes are equal. */
int usd_compare_threads(const Aggregate *aggregate, const Node *a, const Node *b);

void usd_print_tree_header(const Report *report);
void usd_print_node(const Report *report, const Aggregate *aggregate, const Node *node);
void usd_print_times_header(void);
void usd_print_time(const Report *report, const char *name, int64_t ns);
