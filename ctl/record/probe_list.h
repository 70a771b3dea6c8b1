/* The output of --list-probes. */
#pragma once

#include "daemon/lib/probes/matches.h"

void matches_print(const GPtrArray *matches, bool as_json);
