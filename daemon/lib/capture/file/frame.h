/*
 * A .traced file is a series of frames. Each has a marker, so that a reader finds its way back after damage,
 * and two checksums: one lets it trust the sizes, the other the contents. Both start from the frame's offset,
 * so that a frame quoted in a program's own data is never taken for a real one. docs/formats.md gives the
 * bytes.
 */
#pragma once

#include <zstd.h>

#include "daemon/lib/capture/chunk.h"
#include "proto/file.pb-c.h"

#define FILE_MAGIC "\x89TRACED\n"
#define FILE_MAGIC_SIZE 8
#define FILE_MAJOR 2
#define FILE_MINOR 0
#define FRAME_HEADER_SIZE 16

typedef enum FrameType {
    FRAME_FILE_HEADER = 1, /* body: Pb__FileHeader */
    FRAME_TABLES,          /* body: Pb__Tables */
    FRAME_CHUNK,           /* head: Pb__ChunkHead; body: the chunk's data */
    FRAME_INDEX,           /* body: Pb__FileIndex */
} FrameType;

/* Both compress the body if there is a `compressor` and it gains something. */
void frame_append(GByteArray *to, uint64_t offset, FrameType type, const void *body, size_t body_size,
                  ZSTD_CCtx *compressor);
void frame_append_chunk(GByteArray *to, uint64_t offset, const Chunk *chunk, ZSTD_CCtx *compressor);

typedef struct FrameReader {
    int fd;
    uint64_t size; /* of the file */
    GByteArray *stored, *expanded;
    ZSTD_DCtx *decompressor;
} FrameReader;

/* The pointers last until the next read. */
typedef struct Frame {
    unsigned type;
    uint64_t end; /* the offset after it */
    const uint8_t *head, *body;
    size_t head_size, body_size;
} Frame;

typedef enum FrameStatus {
    FRAME_WHOLE,
    FRAME_CUT_OFF, /* the file ends inside it */
    FRAME_DAMAGED, /* only `type` and `end` are known */
    FRAME_ABSENT,  /* no frame starts here */
} FrameStatus;

void frame_reader_init(FrameReader *reader, int fd, uint64_t size);
void frame_reader_clear(FrameReader *reader);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FrameReader, frame_reader_clear)

FrameStatus frame_read(FrameReader *reader, uint64_t offset, Frame *ret);
/* Returns the offset of the first frame from `offset` on, or the size of the file. */
uint64_t frame_find_next(const FrameReader *reader, uint64_t offset);
/* Returns the offset of the last frame of a type that starts before `offset`, or 0. */
uint64_t frame_find_previous(const FrameReader *reader, uint64_t offset, FrameType type);

Pb__ChunkHead chunk_info_to_head(const ChunkInfo *info);
ChunkInfo chunk_info_from_head(const Pb__ChunkHead *head);
