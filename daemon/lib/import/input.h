/* The bytes of a file that is being imported, gunzipped if need be. Reading them shows the progress. */
#pragma once

#include <stdint.h>
#include <zlib.h>

#include "daemon/lib/base/error.h"

typedef struct ImportInput {
    const char *label;    /* how messages name the file */
    const char *expected; /* the formats that can be read, for messages */
    gzFile file;
    uint64_t file_size;
    int error_number; /* of a failed read, which the importer sees as the end */
    bool is_damaged;  /* the gzip stream is broken or cut off */
} ImportInput;

/* Starts, or starts again, at the beginning of a regular file. The caller keeps the descriptor. */
bool import_input_start(ImportInput *input, int fd, GError **error);
void import_input_clear(ImportInput *input);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ImportInput, import_input_clear)

/* Returns fewer bytes than `size` only at the end. */
size_t import_read(ImportInput *input, void *data, size_t size);
/* Fails with the message that the file is not a trace. `cause` completes "at byte N, ". */
bool import_refuse(const ImportInput *input, uint64_t offset, const char *cause, GError **error);
