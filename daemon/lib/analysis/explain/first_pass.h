/* The first walk: measures every instance, and picks those to look into. */
#pragma once

#include "daemon/lib/analysis/explain/population.h"

bool survey(Capture *capture, const Question *question, Matcher matcher, Selection *ret, bool *ret_has_flows,
            GError **error);
