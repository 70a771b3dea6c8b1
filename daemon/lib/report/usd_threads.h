/* Threads as OpenUSD's TraceReporter measures, names and orders them, for the tree with --style usd. */
#pragma once

#include "daemon/lib/analysis/aggregate.h"

/* Gives each thread's node one sample, as long as the thread's extent. */
void usd_measure_threads(Aggregate *aggregate);
char *usd_thread_label(const Tables *tables, uint32_t thread);
/* Orders threads by label. Other nodes compare equal. */
int usd_compare_threads(const Aggregate *aggregate, const Node *a, const Node *b);
