/*
 * The reading half of a round. It is a fork and a join, and its unit is one ring, because one process may
 * have many busy threads.
 *
 * The main thread first loads the heads, and lists the rings that have news. It then claims those rings one
 * by one, for as long as their users' shares last. If this round or the one before has overrun and several
 * rings are busy, helpers claim rings beside it. A ring's claimant owns its cursor and its subscribers'
 * states, and takes the main lock for anything else.
 */
#pragma once

#include "daemon/client/client.h"
#include "daemon/runtime/fork_join.h"

typedef struct Rounds {
    ForkJoin *helpers;
    GArray *jobs;
    int64_t last_cpu_ns; /* that the turns of the last round took */
} Rounds;

void rounds_init(Rounds *rounds);
void rounds_clear(Rounds *rounds);
/* Reads the clients, and leaves the outcome in each one's schedule. */
void round_read(Rounds *rounds, const GPtrArray *clients);
