#include "daemon/lib/spans/where/choice.h"

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

Choice *choice_new(const Tables *tables, uint32_t full_mask) {
    Choice *choice = g_new(Choice, 1);
    *choice = (Choice){ tables, full_mask, g_array_new(false, false, sizeof(ChoiceEntry)),
                        g_new0(bool, tables_n_sites(tables)) };
    return choice;
}

void choice_free(Choice *choice) {
    g_array_unref(choice->entries);
    g_free(choice->sites);
    g_free(choice);
}

/* A piece of a task's span has another thread and depth in each run, so those are left out. */
ChoiceEntry choice_entry(const Tables *tables, const Span *span, uint32_t mask) {
    uint64_t id = span->flags & SPAN_ASYNC ? ~span->async_id : span->depth;
    uint32_t place = span->thread;
    if (span->track) {
        id = (span->track->id + 1) * GOLDEN_RATIO + span->track->site;
        place = FIRST_TRACK_STACK + tables_thread(tables, span->thread)->process;
    }
    uint32_t tag = (id * GOLDEN_RATIO + span->site) * GOLDEN_RATIO >> 32;
    return (ChoiceEntry){ place, tag, span_first_begin(span), span->end_ns, mask, span->site };
}

static inline int compare_entries(const void *left, const void *right) {
    const ChoiceEntry *a = left, *b = right;
    if (a->place != b->place)
        return a->place < b->place ? -1 : 1;
    if (a->tag != b->tag)
        return a->tag < b->tag ? -1 : 1;
    return (a->begin_ns > b->begin_ns) - (a->begin_ns < b->begin_ns);
}

void choice_sort(Choice *choice) {
    g_array_sort(choice->entries, compare_entries);
    ChoiceEntry *entries = (ChoiceEntry *)choice->entries->data;
    guint n_kept = 0;
    for (guint i = 0; i < choice->entries->len; i++) {
        choice->sites[entries[i].site] = true;
        if (n_kept > 0 && compare_entries(&entries[n_kept - 1], &entries[i]) == 0) {
            entries[n_kept - 1].mask |= entries[i].mask;
            entries[n_kept - 1].end_ns = MAX(entries[n_kept - 1].end_ns, entries[i].end_ns);
        } else {
            entries[n_kept++] = entries[i];
        }
    }
    g_array_set_size(choice->entries, n_kept);
}

bool choice_extent(const Choice *choice, int64_t *ret_begin_ns, int64_t *ret_end_ns) {
    *ret_begin_ns = INT64_MIN;
    *ret_end_ns = INT64_MAX;
    for (uint32_t rest = choice->full_mask; rest; rest &= rest - 1) {
        int64_t begin_ns = INT64_MAX, end_ns = INT64_MIN;
        for (guint i = 0; i < choice->entries->len; i++) {
            const ChoiceEntry *entry = &g_array_index(choice->entries, ChoiceEntry, i);
            if (entry->mask & rest & -rest) {
                begin_ns = MIN(begin_ns, entry->begin_ns);
                end_ns = MAX(end_ns, entry->end_ns);
            }
        }
        *ret_begin_ns = MAX(*ret_begin_ns, begin_ns);
        *ret_end_ns = MIN(*ret_end_ns, end_ns);
    }
    return *ret_begin_ns <= *ret_end_ns;
}

/* A run of a task begins at any time in the task's life. */
const ChoiceEntry *choice_search(const Choice *choice, const Span *span) {
    const ChoiceEntry *entries = (const ChoiceEntry *)choice->entries->data;
    ChoiceEntry wanted = choice_entry(choice->tables, span, 0);
    guint n_before = 0;
    for (guint high = choice->entries->len; n_before < high;) {
        guint middle = n_before + (high - n_before) / 2;
        if (compare_entries(&entries[middle], &wanted) <= 0)
            n_before = middle + 1;
        else
            high = middle;
    }
    const ChoiceEntry *entry = n_before > 0 ? &entries[n_before - 1] : NULL;
    if (!entry || entry->place != wanted.place || entry->tag != wanted.tag)
        return NULL;
    return wanted.begin_ns == entry->begin_ns || (span->flags & SPAN_TASK && wanted.begin_ns <= entry->end_ns)
               ? entry
               : NULL;
}

bool choice_completes(const Choice *choice, const Span *span, uint32_t mask) {
    if (mask == 0 || (choice->full_mask & ~mask & MASK_OF_OWN))
        return false;
    for (; mask != choice->full_mask && span->parent && !(span->flags & SPAN_TASK); span = span->parent) {
        const ChoiceEntry *entry = choice_find(choice, span->parent);
        mask |= entry ? entry->mask : 0;
    }
    return mask == choice->full_mask;
}
