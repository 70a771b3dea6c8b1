/*
 * The instances that --where chooses in one capture.
 *
 * A span's arguments and length are known only at its end, and its tree may be too large to hold until then.
 * So a first walk notes each span that meets a condition, as a mask of what it meets, and the span filter
 * looks the spans up as they begin. A span is chosen if its mask, with the inherited bits of its ancestors,
 * is full.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/lib/spans/span.h"

/* This bit says that a span meets all the conditions that are not inherited. */
#define MASK_OF_OWN (UINT32_C(1) << 31)

/* A span as it can be recognised in any walk, whether tasks are joined or come as their runs. */
typedef struct ChoiceEntry {
    uint32_t place; /* the thread, or for a span on a track the process */
    uint32_t tag;   /* a hash of the site, the depth and the async or task id */
    int64_t begin_ns, end_ns;
    uint32_t mask; /* It is 0 for a task that only holds a noted span. */
    uint32_t site;
} ChoiceEntry;

typedef struct Choice {
    const Tables *tables;
    uint32_t full_mask;
    GArray *entries;
    bool *sites;           /* whether each site has entries */
    bool is_each_met;      /* Each condition is met by some span, if not by the same. */
    atomic_bool was_found; /* A walk has come to a chosen span. */
} Choice;

Choice *choice_new(const Tables *tables, uint32_t full_mask);
void choice_free(Choice *choice);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Choice, choice_free)

ChoiceEntry choice_entry(const Tables *tables, const Span *span, uint32_t mask);
/* Call this after adding to `entries`, and before any look-up. */
void choice_sort(Choice *choice);
/* Gives the times between which all chosen spans lie. Returns false if there can be none. */
bool choice_extent(const Choice *choice, int64_t *ret_begin_ns, int64_t *ret_end_ns);

const ChoiceEntry *choice_search(const Choice *choice, const Span *span);
bool choice_completes(const Choice *choice, const Span *span, uint32_t mask);

static inline const ChoiceEntry *choice_find(const Choice *choice, const Span *span) {
    return choice->sites[span->site] ? choice_search(choice, span) : NULL;
}

/* Whether the span is chosen in its own right. It need only have begun. */
static inline bool choice_has(const Choice *choice, const Span *span) {
    const ChoiceEntry *entry = choice_find(choice, span);
    return entry && choice_completes(choice, span, entry->mask);
}
