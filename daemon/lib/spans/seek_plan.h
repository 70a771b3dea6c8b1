/*
 * A time range needs the counters and async spans as all earlier chunks left them. The index has a summary of
 * most chunks (see chunk_summary.h), and a seek plan decides where the summary can stand in for the chunk.
 *
 * A summary sums a chunk's adds to a counter, which is right unless the counter's last set falls among them.
 * It drops the async spans that begin and end in the chunk, which is right unless threads end each other's
 * spans and then use their ids again. It holds no gaps, so it is not used for a process that lost events.
 */
#pragma once

#include "daemon/lib/capture/capture.h"

typedef struct SeekPlan SeekPlan;

SeekPlan *seek_plan_new(const Capture *capture, int64_t from_ns);
void seek_plan_free(SeekPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SeekPlan, seek_plan_free)

/* Returns the summary of the chunk at this position if it can stand in, or else NULL. The caller frees it. */
Chunk *seek_plan_summary(SeekPlan *plan, size_t position);
