/*
 * How the store of a running recorder reaches the next daemon: through systemd's descriptor store, which
 * works however the daemon ends, or else as an image that an orderly shutdown leaves in the state folder.
 */
#pragma once

#include "daemon/session/session.h"
#include "daemon/sink/flight/store.h"

#define IMAGE_SUFFIX ".kept"

/* Returns the memory's name in the descriptor store, which changes when the session is cleared. */
char *store_memory_name(const Session *session);
/* Puts the store's memory in the descriptor store. */
void store_memory_keep(const Session *session, Store *store);
void store_memory_forget(const Session *session);
void store_memory_forget_named(const char *name);
/* Returns the memory that the last daemon left for the session with this path, or -1. */
int store_memory_recover(const Session *session, const char *path);
/* Call after the sessions have been restored. */
void store_memory_drop_unclaimed(void);
