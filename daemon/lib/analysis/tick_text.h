/* A tick as text, for the terminal and the journal. No control character of a name gets through. */
#pragma once

#include "daemon/lib/analysis/ticks.h"

/* "'frame' on render (4243) of game (4242)" */
char *ticker_text(const Ticker *who);
/* From inside a TickHandler: a headline, the tree, and the table below. `unit_ns` is 1 ns, us, ms or s. */
void tick_append_text(GString *text, const Tables *tables, const TickLoop *loop, const Span *tick,
                      int64_t unit_ns);
/* Time and calls per recent tick, for the `max_names` names that take most. */
void loop_append_names(GString *text, const Tables *tables, const TickLoop *loop, int64_t unit_ns,
                       uint32_t max_names);
