/*
 * Finds what a .traced file holds, and where. Each index frame lists the frames since the one before, and
 * points back to it. The reader follows that chain back from the last index, and then scans the frames after
 * that index. It scans the whole file only if the chain is broken.
 */
#pragma once

#include "daemon/lib/capture/file/frame.h"
#include "daemon/lib/capture/tables.h"

#define FILE_VERSION(major, minor) ((uint64_t)(major) << 32 | (minor))

typedef struct FileIndex {
    GArray *chunks;        /* ChunkEntry, in the order of the file */
    GArray *table_offsets; /* uint64_t */
    GByteArray *summaries; /* which the entries point into */
    Tables *tables;        /* the caller's */
    uint64_t last_index;   /* the offset of the frame that heads a sound chain, or 0 */
    uint64_t end;          /* of the last whole frame */
    uint64_t version;      /* as FILE_VERSION() gives it; 0 if the header is damaged */
    bool finished;
    uint64_t n_damaged, first_damage; /* damaged places, and the first one's offset; chunks are not checked */
} FileIndex;

/* A sound first frame counts too, in case the magic bytes are damaged. */
bool file_is_capture(FrameReader *reader);
/* Adds the file's rows to `tables`. Fails only for a format that is too new. */
bool file_index_read(FileIndex *index, FrameReader *reader, Tables *tables, GError **error);
void file_index_clear(FileIndex *index);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FileIndex, file_index_clear)
