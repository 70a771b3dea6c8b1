/* The call paths of an export, for the formats that write out each path whole. */
#pragma once

#include "daemon/lib/analysis/aggregate.h"
#include "daemon/lib/export/export.h"

/*
 * Stacks grow with the square of the depth, so time spent below --max-stack-depth becomes the self time of
 * the node there. NULL on failure.
 */
Aggregate *stacks_collect(Export *export, bool by_thread, GError **error);
/* Adds remarks on loss and on incomplete spans, for formats that have no place for them. */
void stacks_remark_on_totals(Export *export, const Totals *totals);
