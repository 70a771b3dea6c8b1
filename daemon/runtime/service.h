/*
 * The daemon as a systemd service: readiness, status, the watchdog and the descriptor store, which keeps
 * named descriptors for the next daemon. Without systemd these functions do nothing.
 */
#pragma once

#include "daemon/runtime/runtime.h"

/* Takes the descriptors that systemd passed. Returns the listening socket, or -1 if there is none. */
int service_open(Runtime *runtime);
void service_close(void);

bool service_is_supervised(void);
/* Sends lines such as "READY=1". Never blocks the caller. */
void service_notify(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Puts a copy of `fd` in the store. The caller keeps `fd` open until the loop calls `done`. */
void service_store(const char *name, int fd, Callback *done, void *context);
void service_forget(const char *name);
/* Takes the descriptor that the last daemon stored under this name, or returns -1. */
int service_take(const char *name);
/* Takes the next descriptor whose name starts with `prefix`, or returns -1. The caller frees the name. */
int service_take_next(const char *prefix, char **ret_name);
