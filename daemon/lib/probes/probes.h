/* Puts probes on the entries and exits of matched functions. */
#pragma once

#include "daemon/lib/probes/perf.h"
#include "daemon/lib/probes/signature.h"

/* Takes analysed matches. Warns of each function that cannot be probed, and fails if that leaves none. */
bool probes_open(Perf *perf, Plan *plan, const GPtrArray *matches, Wanted wanted, GPtrArray *warnings,
                 GError **error);
