/* What a budget or log frequency that was set from outside applies to. The daemon and tracedctl both ask. */
#pragma once

#include "daemon/lib/analysis/ticks.h"
#include "proto/control.pb-c.h"

typedef Pb__TickOverride TickOverride;

/* Whether two names of threads or ticks are the same, in any letter case. */
bool tick_names_equal(const char *a, const char *b);
/* By user, program, thread and tick. The pid and the tid matter only while they live, so not here. */
bool tick_override_names(const TickOverride *override, const Ticker *who);
