/* Chooses from the index the chunks that a selection needs, and runs them through a span builder. */
#pragma once

#include "daemon/lib/spans/selection.h"

/* The sink gets all that those chunks hold, which is more than was selected. */
void walk_chunks(Capture *capture, const Selection *selection, SpanSink *sink);
