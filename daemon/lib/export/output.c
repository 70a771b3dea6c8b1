/*
 * The exporter's thread fills a block and pushes it to the pipeline, where any thread encodes and compresses
 * it. Writing to a file often costs more than all the rest, so it is not left to the exporter's thread. Each
 * thread puts its block down as ready, and the thread that has the oldest block writes that and all that are
 * ready behind it. No thread ever waits for its turn.
 *
 * As in pigz, each block is deflated alone and ends at a byte boundary, so the blocks join into one gzip
 * member.
 */
#include "daemon/lib/export/output.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <zlib.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/spans/pipeline.h"

#define GZIP_MEMORY_LEVEL 8
#define GZIP_LEVEL 3 /* This is the highest of zlib's fast levels. */
#define DEFLATE_FLUSH_ROOM 16
/* An encoder makes several bytes of each byte of a record, so bytes are charged at this fraction. */
#define CHARGED_BYTES_PER_RECORD_BYTE 8

/* A stretch of a block that holds either bytes or records. */
typedef struct OutputRun {
    size_t begin, end;
    bool has_records;
} OutputRun;

typedef struct OutputBlock OutputBlock;
struct OutputBlock {
    char *data;
    size_t capacity;
    GArray *runs;
    bool is_last;
    GString *encoded, *deflated;
    /* The results of the work. */
    const char *result;
    size_t result_size, plain_size;
    uint32_t checksum;
    /* The mutex guards these. */
    bool is_ready;
    OutputBlock *next;
};

typedef struct OutputState {
    int fd;
    char *label;
    bool gzip;
    uint64_t max_written, max_size;
    OutputEncoder *encoder;
    const void *context;
    Pipeline *pipeline;
    z_stream *deflaters[MAX_WORKERS];
    OutputBlock *block; /* The block that is being filled. */
    size_t charged;     /* What output_charge() took from its room. */
    GPtrArray *spare_blocks;

    pthread_mutex_t mutex;
    OutputBlock *oldest, *newest; /* The list of the blocks that are pushed and not yet written. */

    /* Only the thread that has the oldest block changes these,
     * and the mutex orders one such after another. */
    _Atomic int failure; /* The errno of the first failure, or 0. */
    uint64_t size, plain_size;
    uint32_t checksum;
} OutputState;

static void block_free(void *pointer) {
    OutputBlock *block = pointer;
    g_free(block->data);
    g_array_unref(block->runs);
    g_string_free(block->encoded, true);
    g_string_free(block->deflated, true);
    g_free(block);
}

static void encode(const OutputState *state, OutputBlock *block) {
    const OutputRun *runs = (const OutputRun *)block->runs->data;
    block->result = block->data;
    block->result_size = runs[0].end;
    if (block->runs->len == 1)
        return;

    GString *bytes = g_string_truncate(block->encoded, 0);
    for (const OutputRun *run = runs; run < runs + block->runs->len; run++)
        if (run->has_records)
            state->encoder(state->context, block->data + run->begin, block->data + run->end, bytes);
        else
            g_string_append_len(bytes, block->data + run->begin, (gssize)(run->end - run->begin));
    block->result = bytes->str;
    block->result_size = bytes->len;
}

static void deflate_block(z_stream **slot, OutputBlock *block) {
    z_stream *deflater = *slot = *slot ?: g_new0(z_stream, 1);
    /* A negative window size asks zlib for no header. */
    if ((deflater->state ? deflateReset(deflater)
                         : deflateInit2(deflater, GZIP_LEVEL, Z_DEFLATED, -MAX_WBITS, GZIP_MEMORY_LEVEL,
                                        Z_DEFAULT_STRATEGY)) != Z_OK)
        g_error("failed to allocate memory for gzip");
    block->plain_size = block->result_size;
    block->checksum = crc32_z(0, (const uint8_t *)block->result, block->result_size);

    g_string_set_size(block->deflated, deflateBound(deflater, block->result_size) + DEFLATE_FLUSH_ROOM);
    deflater->next_in = (uint8_t *)block->result;
    deflater->avail_in = block->result_size;
    deflater->next_out = (uint8_t *)block->deflated->str;
    deflater->avail_out = block->deflated->len;
    deflate(deflater, block->is_last ? Z_FINISH : Z_SYNC_FLUSH);
    block->result = block->deflated->str;
    block->result_size = deflater->total_out;
}

static void emit(OutputState *state, const void *data, size_t size) {
    if (state->failure)
        return;
    state->size += size;
    if (state->size > state->max_size)
        state->failure = EFBIG;
    else if (state->fd >= 0 && state->size <= state->max_written && write_fully(state->fd, data, size) < size)
        state->failure = errno;
}

static void emit_gzip(OutputState *state, const OutputBlock *block) {
    /* RFC 1952: the magic number, deflate, no flags, no time, no level, and Unix. */
    static const uint8_t header[] = { 0x1f, 0x8b, Z_DEFLATED, 0, 0, 0, 0, 0, 0, 3 };
    if (state->size == 0)
        emit(state, header, sizeof(header));
    emit(state, block->result, block->result_size);
    state->checksum = crc32_combine(state->checksum, block->checksum, (z_off_t)block->plain_size);
    state->plain_size += block->plain_size;
    if (block->is_last)
        emit(state, (uint32_t[]){ GUINT32_TO_LE(state->checksum), GUINT32_TO_LE(state->plain_size) },
             2 * sizeof(uint32_t));
}

static void write_ready_blocks(OutputState *state, OutputBlock *block) {
    pthread_mutex_lock(&state->mutex);
    block->is_ready = true;
    while (block && block == state->oldest && block->is_ready) {
        pthread_mutex_unlock(&state->mutex);
        if (state->gzip)
            emit_gzip(state, block);
        else
            emit(state, block->result, block->result_size);
        pthread_mutex_lock(&state->mutex);
        block = state->oldest = block->next;
    }
    pthread_mutex_unlock(&state->mutex);
}

static void work_on_block(void *context, void *job, unsigned worker) {
    OutputState *state = context;
    encode(state, job);
    if (state->gzip)
        deflate_block(&state->deflaters[worker], job);
    write_ready_blocks(state, job);
}

/* The work on all earlier blocks has returned by now, so one of those calls, or its own, wrote the block. */
static void recycle_block(void *context, void *job) {
    g_ptr_array_add(((OutputState *)context)->spare_blocks, job);
}

static OutputRun *last_run(const OutputBlock *block) {
    return &g_array_index(block->runs, OutputRun, block->runs->len - 1);
}

static void set_room(Output *output) {
    const OutputBlock *block = output->state->block;
    uintptr_t end = (uintptr_t)block->data + block->capacity - MIN(output->state->charged, block->capacity);
    output->bytes_end = last_run(block)->has_records ? 0 : end;
    output->records_end = last_run(block)->has_records ? end : 0;
}

void output_claim_memory(void *memory, size_t size) {
    memset(memory, 0, size);
}

/* Every block starts with a run of bytes, which may stay empty. */
static void start_block(Output *output, size_t capacity) {
    OutputState *state = output->state;
    GPtrArray *spare = state->spare_blocks;
    OutputBlock *block =
        spare->len > 0 ? g_ptr_array_steal_index(spare, spare->len - 1) : g_new0(OutputBlock, 1);
    if (!block->runs)
        *block = (OutputBlock){ .runs = g_array_new(false, true, sizeof(OutputRun)),
                                .encoded = g_string_new(NULL),
                                .deflated = g_string_new(NULL) };
    if (block->capacity != capacity)
        block->data = g_realloc(block->data, block->capacity = capacity);
    output_claim_memory(block->data, capacity);
    g_array_append_val(g_array_set_size(block->runs, 0), (OutputRun){ 0 });
    block->is_ready = false;
    block->next = NULL;
    state->block = block;
    state->charged = 0;
    output->at = block->data;
    set_room(output);
}

static void push_block(Output *output, size_t next_capacity) {
    OutputState *state = output->state;
    OutputBlock *block = state->block;
    last_run(block)->end = output->at - block->data;
    pthread_mutex_lock(&state->mutex);
    *(state->oldest ? &state->newest->next : &state->oldest) = block;
    state->newest = block;
    pthread_mutex_unlock(&state->mutex);

    pipeline_push(state->pipeline, block);
    output->failed = state->failure != 0;
    start_block(output, next_capacity);
}

static void start_run(Output *output, bool has_records, size_t size) {
    OutputState *state = output->state;
    size_t needed = size + OUTPUT_RECORD_ALIGNMENT;
    if (output->at - state->block->data + state->charged + needed > state->block->capacity)
        push_block(output, MAX(needed, OUTPUT_BLOCK_SIZE));

    OutputBlock *block = state->block;
    size_t end = last_run(block)->end = output->at - block->data;
    if (has_records || last_run(block)->has_records) {
        OutputRun run = { (end + OUTPUT_RECORD_ALIGNMENT - 1) & -OUTPUT_RECORD_ALIGNMENT,
                          .has_records = has_records };
        g_array_append_val(block->runs, run);
        output->at = block->data + run.begin;
    }
    set_room(output);
}

void output_start_run(Output *output, size_t size) {
    start_run(output, true, size);
}

void output_charge(Output *output, size_t size) {
    output->state->charged += size / CHARGED_BYTES_PER_RECORD_BYTE;
    set_room(output);
}

void output_set_encoder(Output *output, OutputEncoder *encoder, const void *context) {
    OutputState *state = output->state;
    if (state->encoder) {
        push_block(output, OUTPUT_BLOCK_SIZE);
        pipeline_flush(state->pipeline);
    }
    /* A block without records never reads these, so such blocks may be in the pipeline. */
    state->encoder = encoder;
    state->context = context;
}

Output *output_new(int fd, bool gzip, const char *label) {
    Output *output = g_aligned_alloc0(1, sizeof(Output), alignof(Output));
    OutputState *state = output->state = g_new(OutputState, 1);
    *state = (OutputState){ fd,
                            g_strdup(label),
                            gzip,
                            UINT64_MAX,
                            UINT64_MAX,
                            .pipeline = pipeline_new(work_on_block, recycle_block, state),
                            .spare_blocks = g_ptr_array_new_with_free_func(block_free),
                            .mutex = PTHREAD_MUTEX_INITIALIZER };
    start_block(output, OUTPUT_BLOCK_SIZE);
    return output;
}

void output_free(Output *output) {
    if (!output)
        return;
    OutputState *state = output->state;
    pipeline_free(state->pipeline);
    for (z_stream **deflater = state->deflaters; deflater < state->deflaters + MAX_WORKERS; deflater++) {
        deflateEnd(*deflater);
        g_free(*deflater);
    }
    block_free(state->block);
    g_ptr_array_unref(state->spare_blocks);
    g_free(state->label);
    g_free(state);
    g_aligned_free(output);
}

void output_set_limits(Output *output, uint64_t max_written, uint64_t max_size) {
    output->state->max_written = max_written;
    output->state->max_size = max_size;
}

bool output_finish(Output *output, GError **error) {
    OutputState *state = output->state;
    state->block->is_last = true;
    push_block(output, OUTPUT_BLOCK_SIZE);
    pipeline_flush(state->pipeline);
    output->failed = state->failure != 0;
    return !output->failed || fail_errno(error, state->failure, "cannot write %s", state->label);
}

uint64_t output_size(const Output *output) {
    return output->state->size;
}

static size_t room_for_bytes(const Output *output) {
    return output->bytes_end > (uintptr_t)output->at ? output->bytes_end - (uintptr_t)output->at : 0;
}

void output_write(Output *output, const void *data, size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        if (room_for_bytes(output) == 0)
            start_run(output, false, 1);
        part = MIN(size - done, room_for_bytes(output));
        output->at = mempcpy(output->at, (const char *)data + done, part);
    }
}

void output_text(Output *output, const char *text) {
    output_write(output, text, strlen(text));
}

void output_printf(Output *output, const char *format, ...) {
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);

    size_t room = room_for_bytes(output);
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
