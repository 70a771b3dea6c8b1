/*
 * Shares a round of reading out by user. Each user has the same time, however many its processes; those that
 * it does not reach come first in the next round.
 */
#pragma once

#include "daemon/client/client.h"
#include "daemon/lib/base/units.h"

#define SHARE_NS (10 * NS_PER_MS)

typedef GHashTable Shares;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Shares, g_hash_table_unref)

/* Begins a round of `clients` without `absent`, which may be NULL. */
Shares *shares_new(const GPtrArray *clients, const Client *absent);
bool shares_allow(Shares *shares, const Client *client);
void shares_count_turn(Shares *shares, Client *client, int64_t length_ns);
