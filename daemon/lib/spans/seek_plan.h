/*
 * Decides which of the chunks before a time range can be replaced by their summaries.
 *
 * A summary sums a chunk's adds to a counter, which is right unless the counter's last set falls among them.
 * It drops the async spans that begin and end in the chunk, which is right unless threads end each other's
 * spans and then use their ids again.
 */
#pragma once

#include "daemon/lib/capture/capture.h"

typedef struct SeekPlan SeekPlan;

SeekPlan *seek_plan_new(const Capture *capture, int64_t from_ns);
void seek_plan_free(SeekPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SeekPlan, seek_plan_free)

/* Returns the summary of the chunk at this position if it will do, or else NULL. The caller frees it. */
Chunk *seek_plan_summary(SeekPlan *plan, size_t position);
