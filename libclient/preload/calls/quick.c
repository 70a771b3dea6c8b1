/*
 * The fast path of a traced call, for a plain call of a function whose values are all integers, pointers and
 * text.
 *
 * Saving the vector registers costs more than the rest of a call's tracing, so on x86-64 the assembly comes
 * here without saving them. This file is therefore compiled to use general registers only, and must call no
 * function: libc's string functions would overwrite the program's arguments.
 *
 * Arguments are written beyond the ring's cursor, and count only once they are committed. So either function
 * can still decline at its last step, and leave the call to the general path in enter.c.
 */
#include "libclient/preload/calls/enter.h"
#include "libclient/preload/calls/item.h"
#include "libclient/preload/calls/open_calls.h"
#include "libclient/preload/calls/thunk.h"

ALWAYS_INLINE Writer *hold_writer(void) {
    Writer *writer = WRITER_IF_CURRENT(seen_fast);
    if (LIKELY(writer))
        writer->busy |= HELD_BY_FAST_PATH;
    return writer;
}

ALWAYS_INLINE uint64_t *finish_record(uint64_t *at, uint32_t key_index, enum ring_value_type type,
                                      size_t size) {
    const NameEntry *key = site_entry(&plan_key_sites[key_index]);
    if (UNLIKELY(!key))
        return NULL;
    put_halves(at, key->id << 4 | RECORD_ARG, size << 3 | type);
    return at + 1 + words_for(size);
}

__attribute__((noinline)) static uint64_t *put_any_item(const Writer *writer, uint64_t *at,
                                                        const PlanItem *item, uint64_t word,
                                                        uint64_t count_word, const uint64_t *stack) {
    ItemValue value;
    if (UNLIKELY(at + 1 + item_max_words(item) >= writer->limit))
        return NULL;
    if (UNLIKELY(!item_read(item, word, count_word, stack, at + 1, &value)))
        return at;
    return finish_record(at, value.key, value.type, value.size);
}

/* Most items are an integer or a pointer with one key, which need none of item_read()'s work. */
ALWAYS_INLINE bool is_plain_word(const PlanItem *item) {
    return (item->form == FORM_INTEGER || item->form == FORM_POINTER) && !item->indirect && item->n_keys == 1;
}

/*
 * Like put_any_item(), this returns the end of the record, or NULL if the block lacks room or the key is new.
 */
ALWAYS_INLINE uint64_t *put_plain_word(const Writer *writer, uint64_t *at, const PlanItem *item,
                                       uint64_t word) {
    if (UNLIKELY(at + 2 >= writer->limit))
        return NULL;
    enum ring_value_type integer_type = item->word.is_signed ? RING_INT : RING_UINT;
    at[1] = widen(word, &item->word);
    return finish_record(at, item->first_key, item->form == FORM_INTEGER ? integer_type : RING_POINTER,
                         sizeof(word));
}

ALWAYS_INLINE bool is_plain_string(const PlanItem *item) {
    return item->form == FORM_STRING && !item->indirect && item->count.size == 0;
}

/*
 * This is inline because a system call can empty the processor's return predictor, which makes each return
 * costly.
 */
ALWAYS_INLINE uint64_t *put_plain_string(const Writer *writer, uint64_t *at, const PlanItem *item,
                                         uint64_t address, const uint64_t *stack) {
    ItemValue value;
    if (UNLIKELY(at + 1 + item_max_words(item) >= writer->limit))
        return NULL;
    read_text(item, address, UINT64_MAX, stack_in_use(stack), at + 1, &value);
    return finish_record(at, item->first_key, value.type, value.size);
}

/* The first word is left for the begin, so that the span is not charged for reading its arguments. */
ALWAYS_INLINE uint64_t *put_arguments(const Writer *writer, const PlanFunction *function,
                                      const Entry *entry) {
    const PlanItem *item = plan_at(function->on_entry.offset), *last = item + function->on_entry.length;
    uint64_t *end = writer->cursor + 1;
    for (; end && item < last; item++) {
        uint64_t word = *entry_word(entry, item->word.place);
        if (LIKELY(is_plain_word(item)))
            end = put_plain_word(writer, end, item, word);
        else if (LIKELY(is_plain_string(item)))
            end = put_plain_string(writer, end, item, word, entry->stack);
        else
            end = put_any_item(writer, end, item, word, *entry_word(entry, item->count.place), entry->stack);
    }
    return end;
}

/* Tail calls, a library's calls to itself, and calls after a longjmp or a vfork() take the general path. */
ALWAYS_INLINE bool is_plain_call(const Hook *hook, const Entry *entry, uintptr_t return_address) {
    uint32_t n_calls = thread.n_calls;
    return thread.calls && !thread.busy_at && !thread.vfork_parent && !is_thunk(return_address) &&
           (n_calls == 0 || (n_calls < MAX_OPEN_CALLS && thread.calls[n_calls - 1].stack > entry->stack)) &&
           !(hook->flags & HOOK_IS_ADDRESS && range_holds(hook->object->code, return_address)) &&
           !(hook->object->is_libc && may_be_locking(entry->registers));
}

ALWAYS_INLINE bool begin_call(Writer *writer, Hook *hook, const Entry *entry) {
    const NameEntry *site = site_entry(&hook->site);
    uint64_t *end =
        LIKELY(site && !is_off(writer, site)) ? put_arguments(writer, hook->function, entry) : NULL;
    if (UNLIKELY(!end))
        return false;

    OpenCall *call = list_call(writer, hook, entry, false);
    if (UNLIKELY(!begin_quickly(writer, site))) {
        thread.n_calls--;
        return false;
    }
    /* A call with arguments can fill more than the one cache line that the begin asks for. */
    prefetch_ring(end);
    writer_commit(writer, end);
    keep_for_return(call, entry);
    return true;
}

int call_enter_quickly(Hook *hook, Registers *registers, uintptr_t *return_address, const uint64_t *stack) {
    Writer *writer = LIKELY(hook->is_quick) ? hold_writer() : NULL;
    if (UNLIKELY(!writer)) {
        bool is_special = hook->flags & (HOOK_ALWAYS_ENTERED | HOOK_SHARES_MEMORY);
        return !is_special && thread_skips_event() ? QUICK_PASSED : QUICK_DECLINED;
    }
    const Entry entry = { registers, stack };
    uintptr_t thunk = LIKELY(is_plain_call(hook, &entry, *return_address)) ? thunk_for(*return_address) : 0;
    bool done = LIKELY(thunk) && begin_call(writer, hook, &entry);
    writer_release(writer);
    if (UNLIKELY(!done))
        return QUICK_DECLINED;
    *return_address = thunk;
    return QUICK_RECORDED;
}

/* A failed call takes the general path, which asks libc for errno. */
ALWAYS_INLINE uint64_t *put_results(const Writer *writer, OpenCall *call, uint64_t result) {
    const PlanFunction *function = call->hook->function;
    const PlanItem *item = plan_at(function->on_return.offset), *last = item + function->on_return.length;
    uint64_t *end = writer->cursor;
    if (UNLIKELY(call_failed(function, result)))
        return NULL;
    call->words[PLACE_RESULT] = result;
    for (; end && item < last; item++) {
        if (item->condition == WHEN_FAILED)
            continue;
        uint64_t word = call->words[item->word.place];
        if (LIKELY(is_plain_word(item)))
            end = put_plain_word(writer, end, item, word);
        else
            end = put_any_item(writer, end, item, word, call->words[item->count.place], call->stack);
    }
    return end;
}

ALWAYS_INLINE bool end_call(Writer *writer, uint64_t result, const uint64_t *stack) {
    if (UNLIKELY(thread.busy_at || thread.n_calls == 0))
        return false;
    OpenCall *call = &thread.calls[thread.n_calls - 1];
    if (UNLIKELY(call->stack != stack || call->is_tail_call || !call->hook->is_quick))
        return false;
    uint64_t *start = writer->cursor, *end = put_results(writer, call, result);
    if (UNLIKELY(!end))
        return false;
    writer->cursor = end;
    if (UNLIKELY(!end_quickly(writer, call->scope))) {
        writer->cursor = start;
        return false;
    }
    thread.n_calls--;
    return true;
}

bool call_leave_quickly(uint64_t result, const uint64_t *stack) {
    Writer *writer = hold_writer();
    if (UNLIKELY(!writer))
        return false;
    bool done = end_call(writer, result, stack);
    writer_release(writer);
    return done;
}
