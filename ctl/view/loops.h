/* Loops and their ticks, as `tracedctl ticks` and `report --view ticks` print them. */
#pragma once

#include "ctl/cli/json.h"
#include "ctl/cli/terminal.h"
#include "daemon/lib/analysis/ticks.h"

/* Returns the loops that have ticked, by pid, tid and name. A loop's index is its position here, from 1. */
GPtrArray *loops_in_order(const Ticks *ticks);

void loops_print(const Ticks *ticks, const GPtrArray *loops, TimeUnit unit);
/* Prints each loop's spans by name before the table. */
void loops_print_in_full(const Ticks *ticks, const GPtrArray *loops, TimeUnit unit);
/* Adds the key "loops". */
void loops_put_json(Json *json, const Ticks *ticks, const GPtrArray *loops);

/* These two are for a TickHandler. The second adds keys to an object that is open. */
void tick_print(const Ticks *ticks, const TickLoop *loop, const Span *tick, TimeUnit unit);
void tick_put_json(Json *json, const Ticks *ticks, const TickLoop *loop, const Span *tick);

/* Tells on standard error of loss and of limits that were reached. */
void ticks_say_caveats(const Ticks *ticks);
/* Adds "name", "depth", "offset_ns", "duration_ns", "self_ns" and "incomplete". */
void logged_span_put_json(Json *json, const Tables *tables, const SpanTree *tree, const LoggedSpan *span);
