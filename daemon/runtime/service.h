/* The daemon as a systemd service: readiness, status, the watchdog and the descriptor store. Idle elsewhere.
 */
#pragma once

#include "daemon/client/client.h"

/* Takes the descriptors that systemd passed. Returns the listening socket, or -1 if there is none. */
int service_open(Daemon *daemon);
/* Carries on with the clients of the daemon before, which the descriptor store kept. */
void service_adopt_clients(Daemon *daemon);
void service_close(Daemon *daemon);

bool service_is_supervised(void);
void service_ready(Daemon *daemon);
void service_reloading(Daemon *daemon);
/* The numbers of processes or sessions have changed. */
void service_note_change(Daemon *daemon);

void service_keep_client(Client *client);
void service_forget_client(Client *client);

/* The same for the memfd of a session with --keep, which stays the caller's. */
void service_keep_memory(Session *session, int fd);
void service_forget_memory(Session *session);
/* The one that the store passed back, or -1. Call it before service_adopt_clients(). */
int service_take_memory(Session *session);
