/*
 * Reads one of the values that the plan lists for a function. An item says where a word is (a register, the
 * stack or the result), how to read it, and under which key to record it, so this code knows nothing of C's
 * types. It follows a pointer only after can_read() has cleared the page.
 *
 * The fast path (quick.c) uses this too, so nothing here may call libc or use floating point.
 */
#pragma once

#include "libclient/fast_path.h"
#include "libclient/preload/calls/memory.h"
#include "libclient/preload/calls/plan.h"

typedef uint64_t __attribute__((may_alias, aligned(1))) UnalignedWord;

/* What item_read() made of an item, besides the bytes. */
typedef struct ItemValue {
    enum ring_value_type type;
    size_t size;
    uint32_t key;
} ItemValue;

/* The bytes beyond a narrow value are whatever the register held before. */
ALWAYS_INLINE uint64_t widen(uint64_t word, const PlanWord *type) {
    unsigned unused = 64 - 8 * type->size;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): No item has a size of zero. */
    return type->is_signed ? (uint64_t)((int64_t)(word << unused) >> unused) : word << unused >> unused;
}

ALWAYS_INLINE bool call_failed(const PlanFunction *function, uint64_t result) {
    result = function->result.size ? widen(result, &function->result) : 1;
    return result == UINT64_MAX || (result == 0 && function->null_fails);
}

/*
 * Copies up to `limit` bytes, and with `to_terminator` only those before the first zero. It stops at a page
 * that cannot be read. Returns the length, or -1 if not even the first byte can be read. The stores are
 * volatile so that no compiler turns the loops into a call of memcpy().
 */
ALWAYS_INLINE ssize_t copy_readable(volatile char *to, uintptr_t from, size_t limit, bool to_terminator,
                                    uintptr_t stack) {
    size_t length = 0;
    while (length < limit) {
        if (!can_read(from + length, stack))
            return length > 0 ? (ssize_t)length : -1;
        size_t page_end = length + MIN_PAGE_SIZE - (from + length) % MIN_PAGE_SIZE;
        size_t end = page_end < limit ? page_end : limit;
        for (; length + 8 <= end; length += 8) {
            uint64_t word = *(const UnalignedWord *)(from + length);
            *(volatile UnalignedWord *)(to + length) = word;
            /* The lowest bit that this sets is the top bit of the first zero byte. */
            uint64_t zeros = (word - UINT64_C(0x0101010101010101)) & ~word & UINT64_C(0x8080808080808080);
            if (to_terminator && zeros)
                return (ssize_t)(length + __builtin_ctzll(zeros) / 8);
        }
        for (; length < end; length++) {
            char byte = to[length] = *(const char *)(from + length);
            if (to_terminator && !byte)
                return (ssize_t)length;
        }
    }
    return (ssize_t)length;
}

ALWAYS_INLINE size_t append_cut_mark(volatile char *text, size_t length) {
    for (const char *mark = CUT_MARK; *mark; mark++)
        text[length++] = *mark;
    return length;
}

ALWAYS_INLINE bool item_is_text(const PlanItem *item) {
    return item->form == FORM_STRING || item->form == FORM_BUFFER;
}

ALWAYS_INLINE size_t item_text_limit(const PlanItem *item) {
    size_t most = RING_MAX_VALUE_SIZE - (sizeof(CUT_MARK) - 1);
    return item->max_size < most ? item->max_size : most;
}

/* Returns how many words item_read() may write. */
ALWAYS_INLINE size_t item_max_words(const PlanItem *item) {
    return item_is_text(item) ? words_for(item_text_limit(item) + sizeof(CUT_MARK)) : 1;
}

/* Text that cannot be read is recorded as its address. */
ALWAYS_INLINE void read_text(const PlanItem *item, uintptr_t address, uint64_t count, uintptr_t stack,
                             uint64_t *bytes, ItemValue *value) {
    size_t limit = item_text_limit(item);
    ssize_t length = -1;
    if (address)
        length = copy_readable((char *)bytes, address, count <= limit ? count : limit + 1,
                               item->form == FORM_STRING, stack);
    if (length < 0) {
        value->type = RING_POINTER;
        value->size = sizeof(address);
        *bytes = address;
        return;
    }
    value->type = RING_STRING;
    value->size = (size_t)length <= limit ? (size_t)length : append_cut_mark((char *)bytes, limit);
}

ALWAYS_INLINE void read_integer(const PlanItem *item, uint64_t word, ItemValue *value) {
    const PlanKey *keys = plan_at(plan->keys.offset);
    value->type = item->word.is_signed ? RING_INT : RING_UINT;
    while (value->key + 1 < item->first_key + item->n_keys && keys[value->key + 1].lowest <= (int64_t)word)
        value->key++;
}

/* The word below a caller's stack pointer is in use, while the word at it may be past the stack's end. */
ALWAYS_INLINE uintptr_t stack_in_use(const uint64_t *stack) {
    return (uintptr_t)(stack - 1);
}

ALWAYS_INLINE uint64_t item_count(const PlanItem *item, uint64_t word) {
    if (LIKELY(item->count.size == 0))
        return UINT64_MAX;
    uint64_t count = widen(word, &item->count);
    if (item->count.is_signed && (int64_t)count < 0)
        return item->form == FORM_STRING ? UINT64_MAX : 0;
    return count;
}

/*
 * Writes the item's value to `bytes`; a float keeps its own bits. Returns false if there is nothing to
 * record. `stack` is the caller's stack pointer.
 */
ALWAYS_INLINE bool item_read(const PlanItem *item, uint64_t word, uint64_t count_word, const uint64_t *stack,
                             uint64_t *bytes, ItemValue *value) {
    uintptr_t in_use = stack_in_use(stack);
    uint64_t count = item_count(item, count_word);
    if (UNLIKELY(item->indirect)) {
        uintptr_t address = word + (uintptr_t)item->index * item->word.size;
        *bytes = 0;
        if (item->index >= count || !word ||
            copy_readable((char *)bytes, address, item->word.size, false, in_use) != item->word.size)
            return false;
        word = *bytes;
        count = UINT64_MAX;
    }

    *bytes = word = widen(word, &item->word);
    value->key = item->first_key;
    value->size = sizeof(word);
    value->type = RING_POINTER;
    if (LIKELY(item->form == FORM_INTEGER)) {
        read_integer(item, word, value);
    } else if (item_is_text(item)) {
        read_text(item, word, count, in_use, bytes, value);
    } else if (item->form == FORM_BOOL) {
        value->type = RING_BOOL;
        *bytes = word != 0;
    } else if (item->form == FORM_REAL) {
        value->type = RING_DOUBLE;
    } else if (item->form == FORM_MORE) {
        value->type = RING_STRING;
        value->size = append_cut_mark((char *)bytes, 0);
    }
    return true;
}
