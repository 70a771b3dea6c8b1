/* The text layouts of OpenUSD's TraceReporter, to the byte, for the scripts and tools that read them. */
#pragma once

#include "daemon/lib/report/result.h"

/* Prints the result of the tree or the flat view, whose figures are of all iterations together. */
void usd_print(const Result *result, uint64_t iterations);
