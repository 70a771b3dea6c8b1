/* Turns a chunk, which may hold any bytes, back into events. */
#pragma once

#include "daemon/capture/chunk.h"
#include "daemon/capture/varint.h"

typedef struct ChunkReader {
    const uint8_t *at, *end;
    int64_t cursor_ns;
    uint32_t n_sites; /* a site from here on is read as 0, "unknown" */
    bool malformed;
} ChunkReader;

/* Moves past the spans open at the chunk's start. `open`, unless NULL, receives up to CHUNK_MAX_FRAMES. */
bool chunk_reader_init(ChunkReader *reader, const Chunk *chunk, uint32_t n_sites, OpenSpan *open);
/*
 * Returns false at the end, or at a fault. An event with no time of its own gets the cursor's. The bytes of a
 * value lie in the chunk.
 */
bool chunk_reader_next(ChunkReader *reader, Event *ret);

static inline uint32_t chunk_reader_site(const ChunkReader *reader, uint64_t site) {
    return site < reader->n_sites ? site : 0;
}

static inline bool event_has_time(EventKind kind) {
    return kind >= EVENT_BEGIN || chunk_fields[kind] & CHUNK_FIELD_TIME;
}

/* Whether two descriptions are of the same span. */
static inline bool open_span_equal(const OpenSpan *a, const OpenSpan *b) {
    return a->site == b->site && a->begin_ns == b->begin_ns;
}
