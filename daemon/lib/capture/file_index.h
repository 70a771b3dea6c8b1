/*
 * What a .traced file holds, and where. It is found by following the chain of index frames back from the last
 * one and reading on from there; only a broken chain makes it necessary to read the whole file.
 */
#pragma once

#include "daemon/lib/capture/capture.h"
#include "daemon/lib/capture/frame.h"

typedef struct FileIndex {
    GArray *chunks;        /* ChunkEntry, in the order of the file */
    GArray *table_offsets; /* uint64_t */
    GByteArray *digests;   /* which the entries point into */
    Tables *tables;        /* the caller's */
    uint64_t last_index;   /* the offset of the frame that heads a sound chain, or 0 */
    uint64_t end;          /* of the last whole frame */
    bool finished;
    uint64_t n_damaged, first_damage; /* places, and the offset of the first; chunks may hide more */
} FileIndex;

/* Looks past a damaged first byte or two. */
bool file_is_capture(FrameReader *reader);
/* Adds the file's rows to `tables`. Fails only for a format that is too new. */
bool file_index_read(FileIndex *index, FrameReader *reader, Tables *tables, GError **error);
void file_index_clear(FileIndex *index);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FileIndex, file_index_clear)
