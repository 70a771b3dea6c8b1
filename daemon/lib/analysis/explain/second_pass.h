/*
 * The second walk. It drops all that cannot bear on a instance and hands the rest to the builder. Where flows
 * or async spans tie threads together, it holds events back so that each hand-over arrives in time order.
 */
#pragma once

#include "daemon/lib/analysis/explain/path_builder.h"

bool second_pass(Capture *capture, const Query *query, Matcher matcher, const GArray *instances,
                 bool across_threads, PathBuilder *builder, GError **error);
