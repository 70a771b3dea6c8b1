/* Gives the decoder's processes and threads their rows in the session, which they may share with a client. */
#pragma once

#include "daemon/lib/perf/perf_decoder.h"
#include "daemon/session/channel.h"

typedef struct KernelRows {
    PerfDecoder decoder;
    Channel *channel;
    uint64_t n_superseded; /* as the session's identities last said */
} KernelRows;

/* The handlers for a decoder that is part of a KernelRows. */
extern const PerfHandlers kernel_rows_handlers;

/* Moves each thread to the row of its ring, if the two have turned out to be the same thread. */
void kernel_rows_follow_rings(KernelRows *rows);
/* Call before the session's tables are replaced. */
void kernel_rows_forget_ids(KernelRows *rows);
