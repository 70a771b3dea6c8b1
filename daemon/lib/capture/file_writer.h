/*
 * Writes a .traced file front to back, so the descriptor may be a pipe. The file is readable after any whole
 * frame; finishing it adds the index and a second copy of the tables. The caller keeps the descriptor.
 */
#pragma once

#include "daemon/lib/capture/chunk.h"
#include "daemon/lib/capture/tables.h"

typedef struct FileWriter FileWriter;

/* Writes nothing until the first frame. With `compress`, chunks go through zstd. */
FileWriter *file_writer_new(int fd, bool compress);
/* This writer gives its bytes to a handler, which keeps track of its own failures. */
typedef void BytesHandler(void *context, const void *data, size_t size);
FileWriter *file_writer_new_with_handler(BytesHandler *handler, void *context, bool compress);
/* Goes on with a file that was finished or cut short. It reads the file's rows into `tables`, drops a torn
 * last frame, and raises the file's version to ours. The descriptor must not have O_APPEND. */
FileWriter *file_writer_resume(int fd, Tables *tables, GError **error);
void file_writer_free(FileWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FileWriter, file_writer_free)

/* Rows must be added before the chunks that use them. Frames are gathered and written with one call, at
 * a flush or when there are many. A failure to write is final. */
bool file_writer_add_tables(FileWriter *writer, GBytes *packed, GError **error);
bool file_writer_add_chunk(FileWriter *writer, const Chunk *chunk, GError **error);
bool file_writer_flush(FileWriter *writer, GError **error);
bool file_writer_finish(FileWriter *writer, GBytes *all_tables, GError **error);

typedef struct FileTotals {
    uint64_t n_bytes, n_events, n_lost;
} FileTotals;

/* Counts the whole frames that have reached the descriptor, those before a resume included. */
FileTotals file_writer_totals(const FileWriter *writer);
