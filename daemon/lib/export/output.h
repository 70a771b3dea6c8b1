/*
 * A buffered byte stream to a descriptor, gzipped if asked. The first failure sticks and later bytes are
 * dropped, so writers need not check each call: they look at `failed` now and then, and output_finish()
 * tells.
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

/* The caller keeps the descriptor. With -1 the bytes are only counted. `label` names it in messages. */
Output *output_new(int fd, bool gzip, const char *label);
void output_free(Output *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)

/* Makes the output fail once it has grown past `size`. */
void output_set_limit(Output *output, uint64_t size);
void output_drain(Output *output);
bool output_finish(Output *output, GError **error);
/* Bytes written so far, after compression. */
uint64_t output_size(const Output *output);

/* Room for `size` bytes, up to OUTPUT_MAX_RESERVE. The caller fills some and moves output->at past them. */
static inline char *output_reserve(Output *output, size_t size) {
    if (G_UNLIKELY((size_t)(output->end - output->at) < size))
        output_drain(output);
    return output->at;
}

void output_write(Output *output, const void *data, size_t size);
void output_text(Output *output, const char *text);
void output_printf(Output *output, const char *format, ...) G_GNUC_PRINTF(2, 3);
