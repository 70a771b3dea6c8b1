/*
 * The plan lists a function's values as items. Each item says where a word is (a register, the stack or the
 * result), how to read it, and under which key to record it, so this file knows nothing of C's types. A
 * pointer is followed only after can_read() has cleared its page.
 */
#include "libclient/preload/calls/values.h"

#include "ipc/records.h"
#include "libclient/preload/calls/memory.h"
#include "libclient/state.h"

/* The bytes beyond a narrow value are whatever the register held before. */
static inline uint64_t widen(uint64_t word, PlanWord type) {
    unsigned unused = 64 - 8 * type.size;
    return type.is_signed ? (uint64_t)((int64_t)(word << unused) >> unused) : word << unused >> unused;
}

static inline struct traced_site *key_site(const PlanItem *item, int64_t value) {
    const PlanKey *keys = plan_at(plan->keys.offset);
    uint32_t key = item->first_key;
    while (key + 1 < item->first_key + item->n_keys && keys[key + 1].lowest <= value)
        key++;

    struct traced_site *site = &plan_key_sites[key];
    /* Threads that race here store the same values. */
    if (UNLIKELY(!__atomic_load_n(&site->entry, __ATOMIC_RELAXED))) {
        site->kind = TRACED_SITE_ARG;
        site->category = keys[key].on_return ? CALL_CATEGORY_RETURN : "";
        site->name = plan_at(keys[key].name);
        site->detail = keys[key].detail ? plan_at(keys[key].detail) : NULL;
    }
    return site;
}

static void register_keys(PlanList list) {
    const PlanItem *items = plan_at(list.offset);
    for (uint32_t i = 0; i < list.length; i++)
        traced_site_enabled(key_site(&items[i], 0));
}

void values_register_keys(const PlanFunction *function) {
    register_keys(function->on_entry);
    register_keys(function->on_return);
}

/*
 * Returns how many bytes can be read, up to `limit` and, with `to_terminator`, up to the first zero byte.
 * Returns -1 if the first byte cannot be read.
 */
static inline ssize_t measure(uintptr_t address, size_t limit, bool to_terminator, uintptr_t stack) {
    size_t length = 0;
    while (length < limit) {
        if (!can_read(address + length, stack))
            return length > 0 ? (ssize_t)length : -1;
        size_t room = MIN_PAGE_SIZE - (address + length) % MIN_PAGE_SIZE;
        room = room < limit - length ? room : limit - length;
        size_t found = to_terminator ? strnlen((const char *)address + length, room) : room;
        length += found;
        if (found < room)
            break;
    }
    return length;
}

/* Text that cannot be read is recorded as its address. */
__attribute__((noinline)) static void record_text(const PlanItem *item, uintptr_t address, uint64_t count,
                                                  uintptr_t stack) {
    size_t limit = item->max_size < RING_MAX_VALUE_SIZE ? item->max_size : RING_MAX_VALUE_SIZE;
    ssize_t length =
        address ? measure(address, count <= limit ? count : limit + 1, item->form == FORM_STRING, stack) : -1;
    if (length < 0)
        return traced_site_arg_pointer(key_site(item, 0), (const void *)address);
    if ((size_t)length <= limit)
        return traced_site_arg_text(key_site(item, 0), (const char *)address, length);

    char *cut = __builtin_alloca(limit + sizeof(CUT_MARK)); /* the caller's stack may be a small one */
    memcpy(mempcpy(cut, (const char *)address, limit), CUT_MARK, sizeof(CUT_MARK));
    traced_site_arg_text(key_site(item, 0), cut, limit + strlen(CUT_MARK));
}

static double real_of(uint64_t word, size_t size) {
    union {
        uint64_t word;
        float narrow;
        double wide;
    } bits = { word };
    return size == sizeof(float) ? bits.narrow : bits.wide;
}

__attribute__((noinline)) static bool read_element(const PlanItem *item, uint64_t *word, uintptr_t stack) {
    uintptr_t address = *word + item->index * item->word.size;
    if (*word == 0 || measure(address, item->word.size, false, stack) != item->word.size)
        return false;
    memcpy(word, (const void *)address, item->word.size);
    return true;
}

__attribute__((always_inline)) static inline void record_item(const PlanItem *item, uint64_t word,
                                                              uint64_t count_word, uintptr_t stack) {
    uint64_t count = item->count.size ? widen(count_word, item->count) : UINT64_MAX;
    if (item->count.is_signed && (int64_t)count < 0)
        count = item->form == FORM_STRING ? UINT64_MAX : 0;
    if (item->indirect && (item->index >= count || !read_element(item, &word, stack)))
        return;

    word = widen(word, item->word);
    switch (item->form) {
    case FORM_INTEGER:
        return item->word.is_signed ? traced_site_arg_int(key_site(item, word), word)
                                    : traced_site_arg_uint(key_site(item, word), word);
    case FORM_BOOL:
        return traced_site_arg_bool(key_site(item, 0), word != 0);
    case FORM_REAL:
        return traced_site_arg_double(key_site(item, 0), real_of(word, item->word.size));
    case FORM_POINTER:
    case FORM_FUNCTION:
        return traced_site_arg_pointer(key_site(item, 0), (const void *)word);
    case FORM_MORE:
        return traced_site_arg_string(key_site(item, 0), CUT_MARK);
    default:
        return record_text(item, word, item->indirect ? UINT64_MAX : count, stack);
    }
}

/* The word below the caller's stack pointer is in use; the one at it may be past the stack's end. */
static inline uintptr_t in_use(const uint64_t *stack) {
    return (uintptr_t)(stack - 1);
}

void values_on_entry(const PlanFunction *function, const Entry *entry) {
    const PlanItem *item = plan_at(function->on_entry.offset), *end = item + function->on_entry.length;
    for (; item < end; item++)
        record_item(item, *entry_word(entry, item->word.place), *entry_word(entry, item->count.place),
                    in_use(entry->stack));
}

void values_on_return(const PlanFunction *function, const uint64_t *words, const uint64_t *stack) {
    uint64_t result = function->result.size ? widen(words[PLACE_RESULT], function->result) : 1;
    bool failed = result == UINT64_MAX || (result == 0 && function->null_fails);
    const PlanItem *item = plan_at(function->on_return.offset), *end = item + function->on_return.length;
    for (; item < end; item++)
        if (item->condition != (failed ? WHEN_SUCCEEDED : WHEN_FAILED))
            record_item(item, words[item->word.place], words[item->count.place], in_use(stack));
}
