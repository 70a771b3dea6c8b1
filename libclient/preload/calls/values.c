#include "libclient/preload/calls/values.h"

#include "libclient/preload/calls/item.h"

static struct traced_site *key_site(uint32_t index) {
    const PlanKey *key = (const PlanKey *)plan_at(plan->keys.offset) + index;
    struct traced_site *site = &plan_key_sites[index];
    /* Threads that race here store the same values. */
    if (UNLIKELY(!__atomic_load_n(&site->entry, __ATOMIC_RELAXED))) {
        site->kind = TRACED_SITE_ARG;
        site->category = key->on_return ? CALL_CATEGORY_RETURN : "";
        site->name = plan_at(key->name);
        site->detail = key->detail ? plan_at(key->detail) : NULL;
    }
    return site;
}

static void register_keys(PlanList list) {
    const PlanItem *items = plan_at(list.offset);
    for (uint32_t i = 0; i < list.length; i++) {
        ItemValue zero = { .key = items[i].first_key };
        read_integer(&items[i], 0, &zero);
        traced_site_enabled(key_site(zero.key));
    }
}

void values_register_keys(const PlanFunction *function) {
    register_keys(function->on_entry);
    register_keys(function->on_return);
}

static double real_of(uint64_t word, size_t size) {
    union {
        uint64_t word;
        float narrow;
        double wide;
    } bits = { word };
    return size == sizeof(float) ? bits.narrow : bits.wide;
}

static void record_item(const PlanItem *item, uint64_t word, uint64_t count_word, const uint64_t *stack) {
    /* The caller's stack may be a small one, so the buffer is no larger than the item needs. */
    uint64_t *bytes = __builtin_alloca(item_max_words(item) * sizeof(uint64_t));
    ItemValue value;
    if (!item_read(item, word, count_word, stack, bytes, &value))
        return;
    struct traced_site *key = key_site(value.key);
    switch (value.type) {
    case RING_INT:
        return traced_site_arg_int(key, (int64_t)*bytes);
    case RING_UINT:
        return traced_site_arg_uint(key, *bytes);
    case RING_BOOL:
        return traced_site_arg_bool(key, *bytes != 0);
    case RING_DOUBLE:
        return traced_site_arg_double(key, real_of(*bytes, item->word.size));
    case RING_POINTER:
        return traced_site_arg_pointer(key, (const void *)*bytes);
    default:
        return traced_site_arg_text(key, (const char *)bytes, value.size);
    }
}

void values_on_entry(const PlanFunction *function, const Entry *entry) {
    const PlanItem *item = plan_at(function->on_entry.offset), *end = item + function->on_entry.length;
    for (; item < end; item++)
        record_item(item, *entry_word(entry, item->word.place), *entry_word(entry, item->count.place),
                    entry->stack);
}

void values_on_return(const PlanFunction *function, const uint64_t *words, const uint64_t *stack) {
    PlanCondition unmet = call_failed(function, words[PLACE_RESULT]) ? WHEN_SUCCEEDED : WHEN_FAILED;
    const PlanItem *item = plan_at(function->on_return.offset), *end = item + function->on_return.length;
    for (; item < end; item++)
        if (item->condition != unmet)
            record_item(item, words[item->word.place], words[item->count.place], stack);
}
