/*
 * Tick overrides are budgets and log frequencies that were set from outside. They replace the program's own
 * as its ticks are recorded, so every session sees them. They are kept in the state folder.
 */
#pragma once

#include "daemon/client/clients.h"
#include "daemon/lib/capture/tick_override.h"

typedef struct TickOverrides {
    const Clients *clients;
    char *path;      /* NULL without a state folder */
    GPtrArray *list; /* TickOverride, oldest first; a later override wins */
    struct CachedMatch *matches;
} TickOverrides;

/* Reads what an earlier daemon left. */
TickOverrides *tick_overrides_new(const Clients *clients);
void tick_overrides_free(TickOverrides *overrides);
/* Returns the contents of the file. */
GBytes *tick_overrides_pack(const TickOverrides *overrides);

/* What the new override does not say stays as it was. */
void tick_overrides_set(TickOverrides *overrides, const TickOverride *override);
void tick_overrides_reset(TickOverrides *overrides, const TickOverride *like);
gboolean tick_overrides_have_same_target(const void *a, const void *b);

/*
 * Takes the client's site, which is not checked yet, out of the tick. Any draining thread may call this.
 */
void tick_overrides_apply(TickOverrides *overrides, Ring *ring, Event *tick);
