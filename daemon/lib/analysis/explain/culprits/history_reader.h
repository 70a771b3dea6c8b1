/* Makes a history in one walk of the capture. */
#pragma once

#include "daemon/lib/analysis/explain/culprits/history.h"

/* `wanted` holds pointers to the Instants. */
History *history_read(Capture *capture, const GPtrArray *wanted, GError **error);
