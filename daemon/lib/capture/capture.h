/* A capture opened for reading: tables, and chunks on demand. It is a file of ours or an imported one. */
#pragma once

#include "daemon/lib/capture/chunk.h"
#include "daemon/lib/capture/tables.h"

typedef struct Capture Capture;

/*
 * Takes ownership of the descriptor. Reads no further than `size` unless that is 0, so a file may still be
 * growing. Tells the format by its content, and reads a pipe or gzip through a temporary file.
 * `label` is how messages name the source.
 */
Capture *capture_open(int fd, uint64_t size, const char *label, GError **error);
void capture_free(Capture *capture);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Capture, capture_free)

/* Puts several captures on one timeline, and takes ownership of them. */
Capture *capture_merge(Capture **captures, size_t n_captures, GError **error);

const Tables *capture_tables(const Capture *capture);
const char *capture_label(const Capture *capture);

typedef struct CaptureSummary {
    int64_t begin_ns, end_ns;
    uint64_t n_events, n_lost, n_chunks, n_bytes;
    uint32_t kinds; /* those of all its chunks */
} CaptureSummary;

/* From the index, without reading chunks. */
CaptureSummary capture_summary(const Capture *capture);
/* One line each (char *) on what was damaged, repaired or skipped. Reading chunks may add more. */
const GPtrArray *capture_warnings(const Capture *capture);

typedef struct ChunkEntry {
    ChunkInfo info;
    uint64_t offset;
    uint32_t digest_offset;
    uint16_t digest_size;
    bool has_digest;
    bool damaged; /* found to be so when it was read */
} ChunkEntry;

/* Every chunk (ChunkEntry), by base time; each stream's are in their own order. */
const GArray *capture_chunks(const Capture *capture);
/* Returns NULL for a damaged chunk, which is flagged and added to the warnings. */
Chunk *capture_read_chunk(Capture *capture, size_t position);
/* From the index, as a chunk with no open spans (see digest.h), or NULL. The caller frees it. */
Chunk *capture_chunk_digest(const Capture *capture, size_t position);
/* Adds a warning, unless it is a repeat or there are already many. */
void capture_warn(Capture *capture, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Called now and then during long work of this thread, with the share that is done. */
typedef void ProgressHandler(const char *activity, double done);
void capture_set_progress_handler(ProgressHandler *handler);
void capture_progress(const char *activity, double done);
