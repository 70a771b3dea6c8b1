/* The first pass measures every instance, and chooses the instances that the second pass examines. */
#pragma once

#include "daemon/lib/analysis/explain/population.h"

bool first_pass(Capture *capture, const Question *question, Matcher matcher, Cohorts *ret, GError **error);
