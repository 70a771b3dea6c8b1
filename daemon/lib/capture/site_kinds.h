/* Sets of site kinds, as bit masks, and suggestions among the names of such sites. */
#pragma once

#include "daemon/lib/base/near_names.h"
#include "daemon/lib/capture/tables.h"

#define SITE_KIND_BIT(kind) (1u << PB__SITE__KIND__##kind)
#define SITE_KINDS_OF_SPANS                                                                                  \
    (SITE_KIND_BIT(SPAN) | SITE_KIND_BIT(TICK) | SITE_KIND_BIT(ASYNC) | SITE_KIND_BIT(FUNCTION) |            \
     SITE_KIND_BIT(CALL) | SITE_KIND_BIT(PROBE) | SITE_KIND_BIT(TASK))

/* Works as near_names() does, among the names of the sites whose kind is in the mask. */
static inline char *near_site_names(const char *wanted, const Tables *tables, uint32_t kinds) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (uint32_t id = 1; id < tables_n_sites(tables); id++) {
        const Site *site = tables_site(tables, id);
        if ((uint32_t)site->kind < 32 && (kinds >> site->kind & 1))
            g_ptr_array_add(names, site->name);
    }
    return near_names(wanted, names);
}

/*
 * A paused session records some async and counter events under copies of their sites that have this detail.
 * - An async begin is there only to take its own end, and readers show neither.
 * - An async end is shown only if it ends a span from before the pause. After EVENT_NEXT_UNKNOWN it ends
 * nothing, and says that the thread's further async events of this pause are left out.
 * - A counter's add is the sum of the thread's adds during the pause, so it belongs to no span.
 */
#define SITE_DETAIL_PAUSED "paused"

static inline bool site_is_paused(const Site *site) {
    return site->detail[0] && g_str_equal(site->detail, SITE_DETAIL_PAUSED);
}
