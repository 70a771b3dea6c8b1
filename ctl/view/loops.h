/* Loops and their ticks, as `tracedctl ticks` and `report --view ticks` print them. */
#pragma once

#include "ctl/cli/json.h"
#include "daemon/lib/analysis/ticks.h"
#include "daemon/lib/report/result.h"

/* Returns the loops that have ticked, by pid, tid and name. A loop's index is its position here, from 1. */
GPtrArray *loops_in_order(const Ticks *ticks);

/* Adds the key "loops" and its table, and the key "lost_events". */
void loops_fill(Result *result, const Ticks *ticks, const GPtrArray *loops);
/* Prints the time that each loop's ticks spend in spans of each name. */
void loops_print_names(const Ticks *ticks, const GPtrArray *loops, TimeUnit unit);

/* These two are for a TickHandler. The second adds keys to an object that is open. */
void tick_print(const Ticks *ticks, const TickLoop *loop, const Span *tick, TimeUnit unit);
void tick_put_json(Json *json, const Ticks *ticks, const TickLoop *loop, const Span *tick);

/* Tells on standard error of loss and of limits that were reached. */
void ticks_say_caveats(const Ticks *ticks);
/* Adds "name", "depth", "offset_ns", "duration_ns", "self_ns" and "incomplete". */
void logged_span_fill(Row *row, const Tables *tables, const SpanTree *tree, const LoggedSpan *span);
