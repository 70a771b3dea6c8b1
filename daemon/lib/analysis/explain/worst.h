/* Lists the worst instances, and notes what identifies each of them in a log. */
#pragma once

#include "daemon/lib/analysis/explain/instance.h"

/* Appends each as a WorstInstance that has no cause yet. */
void worst_list(GArray *worst, const GArray *instances, size_t limit);
/* Takes the end of a span, which is the instance at `index`. */
void worst_note_end(GArray *worst, uint64_t index, const Span *span);
