/* The table of sites in shared memory. Look-ups and additions take no lock, except to map a new segment. */
#pragma once

#include "libclient/state.h"
#include "libclient/traced.h"

#pragma GCC visibility push(hidden)

/*
 * Finds or adds the site's entry, and remembers it in the site. A full table gives an entry that says so.
 * NULL means that there is none to be had just now; without `may_map` that includes the need for a system
 * call.
 */
NameEntry *names_find(struct traced_site *site, bool may_map);
/* Looks a run-time name up quickly. It adds nothing, and may miss what names_find() would find. */
NameEntry *names_recall(uint8_t kind, const char *category, const char *name);
/* Makes room for many more names that will take no page fault. */
bool names_prepare(void);

static inline NameEntry *site_entry(const struct traced_site *site) {
    /* acquire: pairs with names_find(), so the entry is whole */
    return __atomic_load_n(&site->entry, __ATOMIC_ACQUIRE);
}

#pragma GCC visibility pop
