/* Finds the features that set the slow picks apart. evidence.h judges what chance could explain. */
#pragma once

#include "daemon/lib/analysis/explain/features.h"

/* Appends them, as Trait. `name` is that of the span in question. */
void traits_find(const Features *features, uint32_t name, GArray *found);
void trait_clear(void *trait);
