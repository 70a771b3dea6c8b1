/*
 * The daemon as a systemd service: readiness, status, the watchdog and the descriptor store, which keeps
 * named descriptors for the next daemon. Without systemd these functions do nothing.
 */
#pragma once

#include "daemon/runtime/runtime.h"

/* Takes the descriptors that systemd passed. Returns the listening socket, or -1 if there is none. */
int service_open(Runtime *runtime);
/* Tells systemd that the daemon is stopping. */
void service_close(void);
/* Call once no hold on the runtime is left. */
void service_free(void);

bool service_is_supervised(void);
/* Sends lines such as "READY=1". Never blocks the caller. */
void service_notify(const char *format, ...) G_GNUC_PRINTF(1, 2);

/*
 * Puts a copy of `fd` in the store. The caller keeps `fd` open until `done` is called, which may be at
 * once. Nothing is stored once the names would be too many for systemd to pass them back.
 */
void service_store(const char *name, int fd, Callback *done, void *context);
/* Returns whether that many more bytes of names would fit. */
bool service_has_room(size_t n_spare_bytes);
/* Does nothing unless the name is in the store, or on its way there. */
void service_forget(const char *name);
/* Takes the descriptor that the last daemon stored under this name, or returns -1. */
int service_take(const char *name);
/* Takes the next descriptor whose name starts with `prefix`, or returns -1. The caller frees the name. */
int service_take_next(const char *prefix, char **ret_name);
