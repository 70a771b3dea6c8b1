/*
 * The daemon's end of the socket to a session's sampler (daemon/lib/stacks/sampler.h). Nothing here waits: a
 * sampler that is slow, stopped or hostile delays only the answers about its own session.
 */
#pragma once

#include "daemon/lib/perf/stack_batches.h"
#include "daemon/session/channel.h"

typedef struct SamplerLink {
    /* The owner sets the fields up to `time`, and closes the socket. */
    int socket; /* This is -1 if there is no sampler, or if it has ended. */
    uid_t sender;
    RecordedTime time;

    GByteArray *input;
    OpenBatch batch;
    int64_t received_ns; /* The open batch speaks of no thread that began after this. */
    int64_t until_ns;    /* All samples before this time have been taken. */
    uint64_t n_asked, n_answered;
} SamplerLink;

void sampler_link_clear(SamplerLink *link);
/* Asks for all samples up to now. They have been taken once `n_answered` reaches the number that this
 * returns. */
uint64_t sampler_link_ask(SamplerLink *link);
/* Receives a batch, if one has come and none is open. Call this before the perf buffers are read. */
void sampler_link_receive(SamplerLink *link, Channel *channel);
/* Takes about a millisecond's worth of the open batch. Returns whether there may be more to do at once. */
bool sampler_link_take(SamplerLink *link, PerfDecoder *decoder, Channel *channel);
