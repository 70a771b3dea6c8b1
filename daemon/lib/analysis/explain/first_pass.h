/* The first walk: measures every instance, and chooses those to look into. */
#pragma once

#include "daemon/lib/analysis/explain/population.h"

bool first_pass(Capture *capture, const Question *question, Matcher matcher, Cohorts *ret,
                bool *ret_has_flows, GError **error);
