/* Runs the chunks that a selection needs through a span builder, on as many threads as there are CPUs. */
#pragma once

#include "daemon/lib/spans/selection.h"

/* The sink gets all that those chunks hold, which is more than was selected. */
void walk_chunks(const Capture *capture, const Selection *selection, SpanSink *sink);
