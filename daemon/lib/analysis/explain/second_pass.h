/*
 * The second pass drops all events that cannot bear on a chosen instance, and gives the rest to the path
 * builder.
 *
 * Threads arrive a chunk at a time, but a flow must be sent before it is received. Where flows or async spans
 * tie threads together, the pass therefore holds each thread's events in a queue, and notes each flow and
 * async begin as a sync point. As the watermark moves, it sorts the sync points by time and releases each
 * thread up to them.
 */
#pragma once

#include "daemon/lib/analysis/explain/path_builder.h"

bool second_pass(Capture *capture, const Query *query, Matcher matcher, const GArray *instances,
                 bool across_threads, PathBuilder *builder, GArray *worst, GError **error);
