/*
 * When each client is read. One with recent events is polled, faster the more it writes. One that has been
 * quiet for a second is parked: its rings' spare pages are freed, and it wakes the daemon with its next
 * event.
 */
#pragma once

#include "daemon/client/client.h"

void drain_init(Daemon *daemon);
/* The sentinels' callback. */
void drain_on_wakeup(void *daemon);

void drain_poll(Client *client);
void drain_forget(Client *client);
/* Reads all that the client has committed by now. A fault is noted in it, and dealt with at the next round.
 */
void drain_fully(Client *client);
