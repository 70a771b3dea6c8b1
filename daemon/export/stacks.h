/* The call paths of an export, for the formats that write out each path whole. */
#pragma once

#include "daemon/export/export.h"
#include "daemon/tree/aggregate.h"

/* Their size grows with the square of the depth, so they stop here. */
#define STACKS_MAX_DEPTH 1024

/* Time spent deeper than the limit becomes the self time of the node at the limit. NULL on failure. */
Aggregate *stacks_collect(Export *export, bool by_thread, GError **error);
/* Adds remarks on loss and on incomplete spans, for formats that have no place for them. */
void stacks_remark_on_totals(Export *export, const Totals *totals);
