#include "daemon/lib/stacks/sample_record.h"

#define PC UINT8_MAX

/* A sample lists the registers of its mask in perf's order. This table gives DWARF's number for each. */
#ifdef __x86_64__
#define REGISTER_MASK 0xff01ff
static const uint8_t numbers[] = { 0, 3, 2, 1, 4, 5, 6, 7, PC, 8, 9, 10, 11, 12, 13, 14, 15 };
#else
#define REGISTER_MASK 0x1ffffffff
static const uint8_t numbers[] = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
                                   17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, PC };
#endif

void sample_record_request(struct perf_event_attr *attributes, uint32_t stack_size) {
    attributes->sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attributes->sample_regs_user = REGISTER_MASK;
    attributes->sample_stack_user = stack_size;
}

/* The chain has the kernel's addresses and then the user's, each after a marker. */
static void read_chain(const uint64_t *chain, size_t n, ThreadCopy *copy, RawStack *stack) {
    for (size_t i = 0; i < n; i++) {
        if (chain[i] == (uint64_t)PERF_CONTEXT_USER) {
            copy->call_chain = chain + i + 1;
            copy->chain_length = n - i - 1;
            return;
        }
        /* Where the kernel's names are hidden, the first frame stands for them all. */
        bool is_caller = stack->depth > 0;
        if (chain[i] < (uint64_t)PERF_CONTEXT_MAX)
            raw_stack_push(stack, (RawFrame){ RAW_KERNEL, is_caller, .address = chain[i] - is_caller });
    }
}

bool sample_record_read(const PerfRecord *record, ThreadCopy *ret_copy, RawStack *ret_stack) {
    const uint64_t *at = record->words, *end = at + record->n_words;
    *ret_copy = (ThreadCopy){ 0 };
    ret_stack->depth = 0;
    ret_stack->is_cut = false;
    if (record->n_words < 3 || at[0] > record->n_words - 3)
        return false;
    read_chain(at + 1, at[0], ret_copy, ret_stack);
    at += 1 + at[0];

    uint64_t abi = *at++;
    if (abi == PERF_SAMPLE_REGS_ABI_NONE)
        return true;
    if ((size_t)(end - at) <= G_N_ELEMENTS(numbers))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++, at++) {
        if (numbers[i] == PC)
            ret_copy->registers.pc = *at;
        else if (abi == PERF_SAMPLE_REGS_ABI_64) /* A 32-bit process gets its innermost frame only. */
            registers_set(&ret_copy->registers, numbers[i], *at);
    }
    /* The room for the stack is always whole. The word after it says how much of it the kernel could fill. */
    uint64_t room = *at++;
    if (room > 0 && room / 8 < (size_t)(end - at))
        ret_copy->stack = (StackCopy){ ret_copy->registers.values[REGISTER_SP], (const uint8_t *)at,
                                       MIN(room / 8 * 8, at[room / 8]) };
    return true;
}

bool sample_buffer_peek(SampleBuffer *buffer) {
    PerfBuffer *ring = &buffer->ring;
    if (ring->tail == ring->head)
        return false;
    size_t offset = ring->tail & (ring->size - 1);
    const void *record = ring->data + offset;
    struct perf_event_header header = *(const struct perf_event_header *)record;
    if (header.size > ring->size - offset) {
        memcpy(mempcpy(buffer->wrapped, record, ring->size - offset), ring->data,
               header.size - (ring->size - offset));
        record = buffer->wrapped;
    }
    /* Three words tell the thread, the time and the event. They come first in a sample, and last in any other
     * record. */
    bool is_sample = header.type == PERF_RECORD_SAMPLE;
    size_t n_words = header.size / sizeof(uint64_t) - 4;
    const uint64_t *words = (const uint64_t *)record + 1, *identity = is_sample ? words : words + n_words;
    ring->next =
        (PerfRecord){ header.type,          header.misc, (uint32_t)identity[0],         identity[0] >> 32,
                      (int64_t)identity[1], identity[2], is_sample ? words + 3 : words, n_words };
    ring->next_size = header.size;
    return true;
}

void sample_buffer_pop(SampleBuffer *buffer) {
    PerfBuffer *ring = &buffer->ring;
    buffer->was_full |= ring->head - ring->tail + sizeof(buffer->wrapped) > ring->size;
    perf_buffer_pop(ring);
    perf_buffer_release(ring);
}
