/* The budgets and log frequencies that were set from outside, as text or JSON. */
#pragma once

#include "daemon/lib/analysis/ticks.h"
#include "daemon/lib/report/result.h"

void tick_settings_print(const Pb__Reply *settings, bool after_blank_line);
/* Adds the key "settings". */
void tick_settings_fill(Result *result, TickOverride *const *overrides, size_t n);

/* Says what changed for each of the loops. The overrides all carry the same new values. */
void tick_settings_say_set(const GPtrArray *overrides, const GPtrArray *loops, bool as_json);
void tick_settings_say_reset(const GPtrArray *overrides, bool as_json);
