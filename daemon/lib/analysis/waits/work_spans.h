/* Gives a program that has no spans a span for each piece of a thread's work,
 * from one idle wait to the next. */
#pragma once

#include "daemon/lib/analysis/waits/idle_waits.h"
#include "daemon/lib/spans/query.h"

#define WORK_NAME "work" /* The spans have site 0, and outputs show this name for them. */

/* Learns from all the waits that the query selects. */
bool work_learn(IdleWaits *idle, const Query *query, Capture *capture, GError **error);
/* Works as query_walk() does, but the sink gets only the spans of work and the states inside them. */
bool work_walk(const IdleWaits *idle, const Query *query, Capture *capture, SpanSink *sink, GError **error);
