/* The walk that streams the part of a capture that a query selects into a sink. */
#pragma once

#include "daemon/lib/spans/query_spec.h"
#include "daemon/lib/spans/span.h"

/* A capture may be walked many times. Damage is not a failure: the walk skips it and adds a warning. */
bool query_walk(const Query *query, Capture *capture, SpanSink *sink, GError **error);
