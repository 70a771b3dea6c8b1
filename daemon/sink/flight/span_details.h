/*
 * A chunk lists the spans that are open at its start, but only by name and begin. Their details (arguments,
 * trace context, failure and tick budget) are events of earlier chunks. This file carries those details past
 * the chunks that a recorder overwrites or a snapshot leaves out.
 *
 * The details of one lane are an event list. For each open span that has any, it holds an EVENT_INHERIT with
 * the span's depth as `count`, and then the span's events. Last come any arguments that wait for the next
 * chunk's first mark or async event. A span is matched by depth, site and begin, so a list stays valid across
 * chunks that are not scanned.
 */
#pragma once

#include "daemon/lib/capture/chunk_writer.h"
#include "daemon/sink/flight/event_list.h"

/* Receives each async event and gap of a scanned chunk. `args` are the events that lead up to an async event.
 */
typedef void ProcessEventHandler(void *context, uint32_t thread, const Event *event, const Event *args,
                                 uint32_t n_args);

/* The kinds of event for which a chunk has to be scanned. */
#define SPAN_DETAIL_KINDS                                                                                    \
    (1U << EVENT_ARG | 1U << EVENT_TICK | 1U << EVENT_ERROR | 1U << EVENT_CONTEXT | 1U << EVENT_NEXT_ARG |   \
     1U << EVENT_GAP | ASYNC_KINDS)

/* `details` may be NULL. */
bool span_details_need_scan(GBytes *details, const ChunkInfo *info);
/* Returns the details after the chunk's events from before `until_ns`, or NULL if there are none. */
GBytes *span_details_scan(GBytes *before, const Chunk *chunk, int64_t until_ns, ProcessEventHandler *handler,
                          void *context);
/*
 * Opens the given spans in a writer that has none open, each with its details. `cut_key` is the key of the
 * argument that a span gets if it had more than could be kept.
 */
void span_details_write(GBytes *details, const OpenSpan *open, uint32_t depth, uint32_t cut_key,
                        ChunkWriter *writer);
bool span_details_are_cut(GBytes *details);
