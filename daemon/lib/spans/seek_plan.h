/*
 * Decides which of the chunks before a time range can be replaced by their digests.
 *
 * A digest sums a chunk's adds to a counter, which is right unless the counter's last set falls among them.
 * It drops the async spans that begin and end in the chunk, which is right unless threads end each other's
 * spans and then use their ids again.
 */
#pragma once

#include "daemon/lib/capture/capture.h"

typedef struct Prelude Prelude;

Prelude *prelude_new(const Capture *capture, int64_t from_ns);
void prelude_free(Prelude *prelude);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Prelude, prelude_free)

/* Returns the digest of the chunk at this position if it will do, or else NULL. The caller frees it. */
Chunk *prelude_digest(Prelude *prelude, size_t position);
