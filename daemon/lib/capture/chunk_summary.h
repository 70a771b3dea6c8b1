/*
 * A chunk's digest is a few events that leave counters and async spans as the whole chunk would: each site's
 * last set, the sum of its adds, and the async events with no partner in the chunk. The index holds it, so
 * that a time range can start with the right values without reading all that came before.
 */
#pragma once

#include "daemon/lib/capture/chunk.h"
#include "daemon/lib/capture/tables.h"

#define DIGEST_MAX_EVENTS 64

/* An async begin and its end are two sites of one name. This adds just such sites from a packed Pb__Tables.
 */
void digest_learn_sites(Tables *tables, GBytes *packed);
/* Returns NULL if the chunk has no such events, or if they come to too many. The result may be empty. */
Chunk *chunk_digest(const Tables *tables, const ChunkInfo *info, const uint8_t *data, size_t size);
