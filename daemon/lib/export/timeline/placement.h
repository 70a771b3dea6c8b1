/*
 * Finds the spans that cannot be drawn below their parents, which only explicit times bring about: those that
 * leave their parent or overlap a sibling. A begin is written before its end is known, so this takes a walk
 * of its own. Spans are numbered from 0 in the order of their begins.
 */
#pragma once

#include "daemon/lib/spans/span.h"

typedef struct Placement Placement;

Placement *placement_new(void);
void placement_free(Placement *placement);

/* These take the events of the walk, which must give one thread after another. */
void placement_begin(Placement *placement);
void placement_end(Placement *placement, const Span *span);
void placement_flow(Placement *placement, int64_t ns);

bool placement_needs_lane(const Placement *placement, uint64_t span);
/* Returns whether one of the span's flows lies outside its times, so that no arrow can bind to the span. */
bool placement_has_stray_flows(const Placement *placement, uint64_t span);
