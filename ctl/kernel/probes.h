/* Puts probes on the entries and exits of matched functions. */
#pragma once

#include "ctl/kernel/perf.h"
#include "ctl/kernel/signature.h"

/* Warns of each function that cannot be probed, and fails if that leaves none. */
bool probes_open(Perf *perf, Plan *plan, const GPtrArray *matches, Wanted wanted, GError **error);
