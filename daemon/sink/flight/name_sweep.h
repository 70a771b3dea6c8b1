/*
 * A recorder runs for ever, so it has to forget the names, stacks and frames that it no longer uses. When the
 * tables have grown, a sweep marks every row that the store, a source or a sink still needs, and removes the
 * rest (see lib/capture/sweep.h). It also charges each marked row to the newest chunk of a lane that uses it,
 * so a process that keeps inventing names pays with its own history.
 *
 * To decode a whole store would stall the rings. So a sweep first lists the rows that each chunk uses, a few
 * chunks in each turn of the loop, and then marks from those lists in one go. A chunk keeps its list, and is
 * therefore decoded at most once.
 */
#pragma once

#include "daemon/session/session.h"
#include "daemon/sink/flight/store.h"

typedef struct NameSweep {
    /* The owner sets the fields up to `context`. */
    Session *session;
    Store *store;
    /* The tables are far beyond their room,
     * so whatever holds rows that the store does not must let them go. */
    Callback *on_overflow;
    void *context;

    Timer timer; /* It is armed while a sweep is under way. */
    bool is_finishing;
    size_t size_after; /* of the tables after the last sweep, or less if they have shrunk since */
    int64_t finished_ns;
    GArray *stamps[2]; /* For each site and stack, this holds the `stamp` (uint32_t) of the last pass that met
                          it. */
    uint32_t stamp;
    GArray *site_sizes; /* the site_memory() (uint32_t) of each site that the last sweep marked, or 0 */
} NameSweep;

/* Starts a sweep if one is due. Call it after each new chunk, and at each flush with NULL. */
void name_sweep_check(NameSweep *sweep, StoredChunk *added);
void name_sweep_clear(NameSweep *sweep);
