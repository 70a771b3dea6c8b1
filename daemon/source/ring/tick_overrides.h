/*
 * Budgets and log frequencies that were set from outside. They replace the program's own as its ticks are
 * read from the ring, so every session sees them, and they are kept in the state folder.
 */
#pragma once

#include "daemon/control/control.h"
#include "daemon/lib/capture/chunk.h"

/* Reads what an earlier daemon left. */
TickOverrides *tick_overrides_new(Daemon *daemon);
void tick_overrides_free(TickOverrides *overrides);

/* `site` is the client's, and not yet checked. May move the arena's mapping. */
void tick_overrides_apply(TickOverrides *overrides, Ring *ring, uint32_t site, Event *tick);

RequestHandler handle_ticks;
