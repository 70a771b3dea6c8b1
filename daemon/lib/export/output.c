#include "daemon/lib/export/output.h"

#include <errno.h>
#include <stdio.h>
#include <zlib.h>

#include "daemon/lib/base/io.h"

#define BUFFER_SIZE (2 * OUTPUT_MAX_RESERVE)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16) /* The 16 asks zlib for gzip's header. */
#define GZIP_MEMORY_LEVEL 8
#define GZIP_LEVEL 3 /* This is the highest of zlib's fast levels. */

typedef struct OutputState {
    int fd;
    char *label;
    int failure; /* The errno of the first failure, or 0. */
    uint64_t size, limit;
    bool gzip;
    z_stream deflater;
    char buffer[BUFFER_SIZE];
} OutputState;

Output *output_new(int fd, bool gzip, const char *label) {
    OutputState *state = g_new0(OutputState, 1);
    state->fd = fd;
    state->label = g_strdup(label);
    state->limit = UINT64_MAX;
    state->gzip = gzip;
    if (gzip && deflateInit2(&state->deflater, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                             Z_DEFAULT_STRATEGY) != Z_OK)
        state->failure = ENOMEM;

    Output *output = g_new(Output, 1);
    *output = (Output){ state->buffer, state->buffer + BUFFER_SIZE, state->failure != 0, state };
    return output;
}

void output_free(Output *output) {
    if (!output)
        return;
    if (output->state->gzip)
        deflateEnd(&output->state->deflater);
    g_free(output->state->label);
    g_free(output->state);
    g_free(output);
}

void output_set_limit(Output *output, uint64_t size) {
    output->state->limit = size;
}

static void emit(OutputState *state, const void *data, size_t size) {
    if (state->failure)
        return;
    state->size += size;
    if (state->size > state->limit)
        state->failure = EFBIG;
    else if (state->fd >= 0 && write_fully(state->fd, data, size) < size)
        state->failure = errno;
}

static void emit_compressed(OutputState *state, size_t size, int flush) {
    uint8_t block[64 * 1024];
    z_stream *deflater = &state->deflater;
    deflater->next_in = (uint8_t *)state->buffer;
    deflater->avail_in = size;
    do {
        deflater->next_out = block;
        deflater->avail_out = sizeof(block);
        deflate(deflater, flush);
        emit(state, block, sizeof(block) - deflater->avail_out);
    } while (deflater->avail_out == 0);
}

static void drain(Output *output, int flush) {
    OutputState *state = output->state;
    size_t size = output->at - state->buffer;
    if (state->gzip && !state->failure)
        emit_compressed(state, size, flush);
    else
        emit(state, state->buffer, size);
    output->at = state->buffer;
    output->failed = state->failure != 0;
}

void output_drain(Output *output) {
    drain(output, Z_NO_FLUSH);
}

bool output_finish(Output *output, GError **error) {
    drain(output, Z_FINISH);
    return !output->failed ||
           fail_errno(error, output->state->failure, "cannot write %s", output->state->label);
}

uint64_t output_size(const Output *output) {
    const OutputState *state = output->state;
    return state->size + (state->gzip ? 0 : output->at - state->buffer);
}

void output_write(Output *output, const void *data, size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, OUTPUT_MAX_RESERVE);
        output->at = mempcpy(output_reserve(output, part), (const char *)data + done, part);
    }
}

void output_text(Output *output, const char *text) {
    output_write(output, text, strlen(text));
}

void output_printf(Output *output, const char *format, ...) {
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);

    size_t room = output->end - output->at;
    int size = vsnprintf(output->at, room, format, args);
    if (size >= 0 && (size_t)size < room) {
        output->at += size;
    } else {
        g_autofree char *text = g_strdup_vprintf(format, again);
        output_text(output, text);
    }
    va_end(again);
    va_end(args);
}
