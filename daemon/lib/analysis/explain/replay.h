/*
 * The second walk. It drops all that cannot bear on a pick and hands the rest to the follower. Where flows or
 * async spans tie threads together, it holds events back so that each hand-over arrives in time order.
 */
#pragma once

#include "daemon/lib/analysis/explain/follower.h"

bool replay(Capture *capture, const Query *query, Matcher matcher, const GArray *picks, bool across_threads,
            Follower *follower, GError **error);
