/* Turns one stream of one thread's events into chunks. */
#pragma once

#include "daemon/capture/chunk.h"
#include "daemon/capture/varint.h"

/* Takes ownership of the chunk. */
typedef void ChunkHandler(void *context, Chunk *chunk);
/* For a writer that makes one chunk: stores it in the `Chunk *` that the context points to. */
ChunkHandler chunk_keep;

typedef struct ChunkWriter {
    uint8_t *at, *limit; /* equal while no chunk is open; an event may start anywhere below the limit */
    int64_t cursor_ns;   /* never decreases */
    uint32_t depth;
    ChunkInfo info;
    uint8_t *buffer;
    ChunkHandler *handler;
    void *context;
    OpenSpan open[CHUNK_MAX_FRAMES];
} ChunkWriter;

void chunk_writer_init(ChunkWriter *writer, uint32_t thread, Stream stream, ChunkHandler *handler,
                       void *context);
/* Drops what was not flushed. */
void chunk_writer_clear(ChunkWriter *writer);

/* A time that lies before the cursor is stored as an explicit one. The caller keeps to CHUNK_MAX_DEPTH. */
void chunk_writer_add(ChunkWriter *writer, const Event *event);
/* Starts a chunk at the cursor unless one is open, so that the next flush makes one even with no events. */
void chunk_writer_open(ChunkWriter *writer);
/* Hands over the open chunk, if there is one. */
void chunk_writer_flush(ChunkWriter *writer);
/* Leaves a hole in the sequence, and goes on at `ns` with these spans open (the first CHUNK_MAX_FRAMES). */
void chunk_writer_restart(ChunkWriter *writer, int64_t ns, const OpenSpan *open, uint32_t depth);

static inline bool chunk_writer_is_empty(const ChunkWriter *writer) {
    return !writer->at;
}

/* The bytes of an event, for loops that keep the writer's fields in registers. */
static inline uint8_t *chunk_put_begin(uint8_t *at, uint32_t site, uint64_t delta_ns) {
    uint64_t tag = (uint64_t)site << 2 | 1;
    if (G_LIKELY(tag < 0x80))
        *at++ = (uint8_t)tag;
    else
        at = varint_put(at, tag);
    return varint_put(at, delta_ns);
}

static inline uint8_t *chunk_put_end(uint8_t *at, uint64_t delta_ns) {
    return varint_put(at, delta_ns << 1);
}

uint8_t *chunk_put_cut_bytes(uint8_t *at, const Value *value);

static inline uint8_t *chunk_put_value(uint8_t *at, const Value *value) {
    if (value->type >= VALUE_STRING) {
        if (G_UNLIKELY(value->size > CHUNK_MAX_BYTES))
            return chunk_put_cut_bytes(at, value);
        size_t size = value->size;
        at = varint_put(at, size << 3 | value->type);
        /* Keeps the compiler from choosing `rep movs` for a bounded size, which is slow to start. */
        __asm__("" : "+r"(size));
        return size ? mempcpy(at, value->bytes, size) : at;
    }

    *at++ = value->type;
    if (value->type == VALUE_DOUBLE)
        return mempcpy(at, &value->real, sizeof(double));
    return varint_put(at, value->type == VALUE_INT ? zigzag_encode(value->integer) : value->natural);
}

static inline uint8_t *chunk_put_arg(uint8_t *at, uint32_t key, const Value *value) {
    *at++ = EVENT_ARG << 2 | 3;
    return chunk_put_value(varint_put(at, key), value);
}

static inline uint8_t *chunk_put_stored(uint8_t *at, const Event *event, uint64_t delta_ns) {
    unsigned fields = chunk_fields[event->kind];
    *at++ = event->kind << 2 | 3;
    if (fields & CHUNK_FIELD_SITE)
        at = varint_put(at, event->site);
    if (fields & CHUNK_FIELD_TIME)
        at = varint_put(at, delta_ns);
    if (fields & CHUNK_FIELD_ID)
        at = varint_put(at, event->id);
    if (fields & CHUNK_FIELD_COUNT)
        at = varint_put(at, event->count);
    return fields & CHUNK_FIELD_VALUE ? chunk_put_value(at, &event->value) : at;
}
