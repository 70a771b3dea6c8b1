/* Finds what --slow-ticks keeps: the ticks over their budget,
 * and the jobs that they hand to other threads. */
#pragma once

#include "daemon/lib/spans/selection.h"

/* Adds those spans to the selection. It walks the capture once, and a few times more if there are flows. */
void slow_ticks_find(const Capture *capture, Selection *selection);
