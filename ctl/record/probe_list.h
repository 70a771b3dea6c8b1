/* The output of --list-probes. */
#pragma once

#include "daemon/lib/probes/matches.h"
#include "daemon/lib/probes/static_probes.h"

/* Takes analysed Matches, and StaticProbes. */
void probe_list_print(const GPtrArray *matches, const GPtrArray *statics, bool as_json);
