#include "daemon/client/share.h"

/* The table holds the time that each user has had in this round, by uid. */
static void *user_of(const Client *client) {
    return GUINT_TO_POINTER(client->peer.uid);
}

static int64_t spent_ns(Shares *shares, const Client *client) {
    return (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(shares, user_of(client)));
}

Shares *shares_new(const GPtrArray *clients) {
    Shares *shares = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < clients->len; i++) {
        const Client *client = clients->pdata[i];
        if (!client->schedule.has_had_turn)
            g_hash_table_insert(shares, user_of(client), NULL);
    }
    /* A user none of whose processes is waiting starts afresh. */
    for (guint i = 0; i < clients->len; i++) {
        Client *client = clients->pdata[i];
        client->schedule.has_had_turn &= g_hash_table_contains(shares, user_of(client));
    }
    return shares;
}

bool shares_have_time(Shares *shares, const Client *client) {
    return spent_ns(shares, client) < SHARE_NS;
}

bool shares_allow(Shares *shares, const Client *client) {
    return !client->schedule.has_had_turn && shares_have_time(shares, client);
}

void shares_count_turn(Shares *shares, Client *client, int64_t length_ns) {
    client->schedule.has_had_turn = true;
    g_hash_table_insert(shares, user_of(client), GSIZE_TO_POINTER(spent_ns(shares, client) + length_ns));
}
