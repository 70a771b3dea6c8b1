/* Puts probes on the entries and exits of matched functions, and on the places of static probes. */
#pragma once

#include "daemon/lib/probes/perf.h"
#include "daemon/lib/probes/signature.h"

/* Takes analysed Matches and StaticProbes. Warns of each that cannot be probed, and fails if that leaves
 * none. */
bool probes_open(Perf *perf, Plan *plan, const GPtrArray *matches, const GPtrArray *statics, Wanted wanted,
                 GPtrArray *warnings, GError **error);
