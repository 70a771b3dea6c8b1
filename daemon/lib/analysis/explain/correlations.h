/* Finds the features that set the slow instances apart. evidence.h judges what chance could explain. */
#pragma once

#include "daemon/lib/analysis/explain/features.h"

/* Appends each Correlation to `found`. `name` is that of the span in question. */
void correlations_find(const Features *features, uint32_t name, GArray *found);
