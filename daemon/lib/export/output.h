/*
 * An Output is a buffered byte stream to a descriptor, gzipped if asked. After the first failure it drops all
 * bytes, so writers need not check each call. They look at `failed` now and then to stop early, and
 * output_finish() reports the failure.
 */
#pragma once

#include <stdint.h>

#include "daemon/lib/base/error.h"

#define OUTPUT_MAX_RESERVE (256 * 1024)

typedef struct Output {
    char *at, *end;
    bool failed;
    struct OutputState *state;
} Output;

/* The caller keeps the descriptor. With -1 the bytes are only counted. Messages call the output `label`. */
Output *output_new(int fd, bool gzip, const char *label);
void output_free(Output *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)

/* Makes the output fail once it has grown past `size`. */
void output_set_limit(Output *output, uint64_t size);
void output_drain(Output *output);
bool output_finish(Output *output, GError **error);
/* Returns the number of bytes written so far, after compression. */
uint64_t output_size(const Output *output);

/* Returns room for `size` bytes, up to OUTPUT_MAX_RESERVE. The caller moves output->at past those it fills.
 */
static inline char *output_reserve(Output *output, size_t size) {
    if (G_UNLIKELY((size_t)(output->end - output->at) < size))
        output_drain(output);
    return output->at;
}

void output_write(Output *output, const void *data, size_t size);
void output_text(Output *output, const char *text);
void output_printf(Output *output, const char *format, ...) G_GNUC_PRINTF(2, 3);
