/* Adds up the samples by thread and whole stack.
 * Unlike a call tree, this keeps each frame's file and line. */
#pragma once

#include "daemon/lib/export/exporter.h"

typedef struct StackTotal {
    uint32_t thread, stack;
    int64_t n_samples, weight_ns;
} StackTotal;

/*
 * Returns the StackTotals by thread and stack, or NULL on a failure. There are none if any sample lacks a row
 * in the table of stacks, as in format 1.0 or after a filter has dropped frames.
 */
GArray *stack_totals_collect(Export *export, GError **error);
