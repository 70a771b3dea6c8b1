/* Builds StackBatch messages and writes them to a socket. A batch that grows large is sent, and another is
 * begun. */
#pragma once

#include "daemon/lib/symbols/namer.h"
#include "proto/kernel.pb-c.h"

typedef struct Batch Batch;

Batch *batch_new(Namer *namer, int socket);
void batch_free(Batch *batch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Batch, batch_free)

/* The frames come innermost first. They and the event's strings must last until the batch is finished. */
void batch_add(Batch *batch, const Pb__StackEvent *event, const RawFrame *frames, unsigned depth);
/* Sends the rest. `warnings` are strings. */
void batch_finish(Batch *batch, const GPtrArray *warnings, int64_t until_ns, bool is_answer);
