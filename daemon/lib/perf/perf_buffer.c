#include "daemon/lib/perf/perf_buffer.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/chunk.h"

#define MIN_SIZE (32 * KIB)
#define MAX_SIZE (8 * MIB)
#define IDENTITY_WORDS 3 /* pid and tid, time, id: first in a sample, last in any other record */
#define WORD sizeof(uint64_t)

bool perf_buffer_map(PerfBuffer *buffer, int fd, uint64_t size, GError **error) {
    if (size < MIN_SIZE || size > MAX_SIZE || (size & (size - 1)))
        return fail(error, "a perf buffer has an impossible size");
    void *page = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return fail_errno(error, errno, "the daemon cannot map a perf buffer");
    buffer->page = page;
    buffer->data = (const uint8_t *)page + getpagesize();
    buffer->size = size;
    return true;
}

void perf_buffer_unmap(PerfBuffer *buffer) {
    if (buffer->page)
        munmap(buffer->page, getpagesize() + buffer->size);
}

static uint64_t written(const PerfBuffer *buffer) {
    /* This is an acquire, so that the records before the head are visible. */
    return __atomic_load_n(&buffer->page->data_head, __ATOMIC_ACQUIRE);
}

uint64_t perf_buffer_refresh(PerfBuffer *buffer) {
    uint64_t head = written(buffer);
    buffer->head = head - buffer->tail <= buffer->size ? head : buffer->tail;
    return buffer->head - buffer->tail;
}

static void copy_out(const PerfBuffer *buffer, void *to, size_t size) {
    size_t offset = buffer->tail & (buffer->size - 1), first = MIN(size, buffer->size - offset);
    memcpy(to, buffer->data + offset, first);
    if (G_UNLIKELY(first < size))
        memcpy((uint8_t *)to + first, buffer->data, size - first);
}

static void decode(PerfBuffer *buffer, struct perf_event_header header) {
    bool is_sample = header.type == PERF_RECORD_SAMPLE;
    size_t n_words = header.size / WORD - 1 - IDENTITY_WORDS;
    uint64_t *identity = buffer->copy + 1 + (is_sample ? 0 : n_words);
    buffer->next = (PerfRecord){
        .type = header.type,
        .misc = header.misc,
        .pid = (uint32_t)identity[0],
        .tid = identity[0] >> 32,
        .ns = CLAMP((int64_t)MIN(identity[1], TIME_LIMIT_NS) + buffer->clock_offset_ns, 0, TIME_LIMIT_NS),
        .event_id = identity[2],
        .words = buffer->copy + 1 + (is_sample ? IDENTITY_WORDS : 0),
        .n_words = n_words,
    };
    identity[0] = 0; /* ends any text before it */
}

bool perf_buffer_peek(PerfBuffer *buffer) {
    for (struct perf_event_header header; buffer->head - buffer->tail >= WORD; buffer->tail += header.size) {
        copy_out(buffer, &header, sizeof(header));
        if (header.size < WORD || header.size > buffer->head - buffer->tail)
            break;
        if (header.size < (1 + IDENTITY_WORDS) * WORD || header.size > sizeof(buffer->copy))
            continue;
        copy_out(buffer, buffer->copy, header.size);
        decode(buffer, header);
        buffer->next_size = header.size;
        return true;
    }
    buffer->tail = buffer->head;
    return false;
}

void perf_buffer_pop(PerfBuffer *buffer) {
    buffer->tail += buffer->next_size;
    buffer->last_ns = buffer->next.ns;
}

void perf_buffer_release(PerfBuffer *buffer) {
    /* This is a release, so that our reads of the space come before the kernel next writes to it. */
    __atomic_store_n(&buffer->page->data_tail, buffer->tail, __ATOMIC_RELEASE);
    buffer->was_full |= written(buffer) - buffer->released > buffer->size - sizeof(buffer->copy);
    buffer->released = buffer->tail;
}
