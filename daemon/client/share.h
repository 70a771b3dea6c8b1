/*
 * Divides a round of reading among users. Each user gets the same time, however many processes it has. The
 * processes that a round does not reach come first in the next.
 */
#pragma once

#include "daemon/client/client.h"
#include "daemon/lib/base/units.h"

#define SHARE_NS (10 * NS_PER_MS)

typedef GHashTable Shares;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Shares, g_hash_table_unref)

/* Begins a round of `clients`. */
Shares *shares_new(const GPtrArray *clients);
/* Returns whether the client may begin its turn. */
bool shares_allow(Shares *shares, const Client *client);
/* Returns whether the client's user has any time left. */
bool shares_have_time(Shares *shares, const Client *client);
void shares_count_turn(Shares *shares, Client *client, int64_t length_ns);
