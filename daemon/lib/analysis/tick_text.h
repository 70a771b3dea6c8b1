/* Writes a tick as text, for the terminal and the journal. Control characters in names are escaped. */
#pragma once

#include "daemon/lib/analysis/ticks.h"

/* "'frame' on render (4243) of game (4242)" */
char *ticker_text(const Ticker *who);
/* Appends a headline, the tree and the table of names. Call it from a TickHandler. `unit_ns` is 1 ns, us, ms
 * or s. */
void tick_append_text(GString *text, const Tables *tables, const TickLoop *loop, const Span *tick,
                      int64_t unit_ns);
/* Appends the time and calls per recent tick of the `max_names` names that take most time. */
void loop_append_names(GString *text, const Tables *tables, const TickLoop *loop, int64_t unit_ns,
                       uint32_t max_names);
