/*
 * Turns the sampler's batches (StackBatch in proto/kernel.proto) into rows of the tables and events of
 * threads. The sampler runs with its user's rights, so nothing in a batch is trusted.
 */
#pragma once

#include "daemon/lib/perf/perf_decoder.h"

/* Samples come late, so each is kept or dropped by whether the session was recording at its own time. */
typedef struct RecordedTime {
    int64_t from_ns, until_ns;
    int64_t clock_offset_ns; /* This is added to the sampler's times. */
} RecordedTime;

typedef struct OpenBatch {
    Pb__StackBatch *message;
    size_t n_taken; /* So many of its events have been taken. */
} OpenBatch;

bool stack_batch_is_sound(const Pb__StackBatch *batch);
/* Takes the batch's next events, until about `max_frames` frames have been handled. Returns whether all are
 * taken. */
bool stack_batch_take(PerfDecoder *decoder, OpenBatch *batch, const RecordedTime *time, size_t max_frames);
