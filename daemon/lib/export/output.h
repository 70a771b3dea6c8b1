/*
 * An Output is a buffered byte stream to a descriptor, gzipped if asked. After the first failure it drops all
 * bytes, so writers need not check each call. They look at `failed` now and then to stop early, and
 * output_finish() reports the failure.
 *
 * The stream is cut into blocks, which are compressed and written on all CPUs. An exporter can move its own
 * formatting there too: it sets an encoder, and adds small records in place of bytes. Records and bytes may
 * alternate, and come out in their order. Blocks are cut by their contents alone, so the result is the same
 * for any number of threads.
 */
#pragma once

#include <stdalign.h>
#include <stdint.h>

#include "daemon/lib/base/error.h"

#define OUTPUT_BLOCK_SIZE (128 * 1024)
#define OUTPUT_RECORD_ALIGNMENT 8
/* CPUs fetch cache lines in pairs. What one thread writes often must be this far from what others read. */
#define CACHE_LINE_PAIR 128

typedef struct Output {
    alignas(CACHE_LINE_PAIR) char *at;
    /* Where the room ends. Only one of these is set, by whether bytes or records were added last. */
    uintptr_t bytes_end, records_end;
    bool failed;
    struct OutputState *state;
} Output;

/* The caller keeps the descriptor. With -1 the bytes are only counted. Messages call the output `label`. */
Output *output_new(int fd, bool gzip, const char *label);
void output_free(Output *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)

/* Bytes past `max_written` are only counted, and the output fails once it has grown past `max_size`. */
void output_set_limits(Output *output, uint64_t max_written, uint64_t max_size);
bool output_finish(Output *output, GError **error);
/* Returns the size of a finished output, after compression. */
uint64_t output_size(const Output *output);

void output_write(Output *output, const void *data, size_t size);
void output_text(Output *output, const char *text);
void output_printf(Output *output, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Appends the bytes for one run of records.
 * It runs on any thread, so it reads only what no longer changes. */
typedef void OutputEncoder(const void *context, const char *records, const char *end, GString *bytes);

/* Waits for all earlier records, so a call with NULL lets the exporter free what its records point to. */
void output_set_encoder(Output *output, OutputEncoder *encoder, const void *context);
/* Starts a new run of records, with room for at least `size` bytes. */
void output_start_run(Output *output, size_t size);

static inline bool output_run_has_room(const Output *output, size_t size) {
    return (uintptr_t)output->at + size <= output->records_end;
}

/* Takes room that the run is known to have. The size is a multiple of OUTPUT_RECORD_ALIGNMENT. */
static inline void *output_add_record(Output *output, size_t size) {
    output->at += size;
    return output->at - size;
}

/* Ends the block sooner, for a record that stands for `size` bytes more than it holds. This bounds memory. */
void output_charge(Output *output, size_t size);

/*
 * Readies a buffer that another CPU has read for many small writes. Each of those would wait for its cache
 * line to come back, whereas clearing the buffer takes all lines at once.
 */
void output_claim_memory(void *memory, size_t size);
