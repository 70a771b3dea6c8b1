/*
 * Keeps each client's arena in systemd's descriptor store, so that the next daemon goes on with it. What the
 * kernel said of the client is kept in the descriptor's name, where the client cannot change it.
 */
#pragma once

#include "daemon/client/client.h"

typedef struct StoredClient {
    char *name;
    Peer peer;
    uint64_t start_time;
    Hello hello;
    int arena_fd;
} StoredClient;

void client_store_add(Client *client);
/* Returns a latch whose last release removes the client from the store, or NULL if it is not stored. */
Latch *client_store_remove_later(Client *client);
/* Takes the next client that the last daemon stored. Returns false if there is none. The caller frees the
 * name. */
bool client_store_take(StoredClient *ret);
