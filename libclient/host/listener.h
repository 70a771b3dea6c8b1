/* Finding the daemon's socket, also after the process has changed its root, its user or its environment. */
#pragma once

#include "libclient/state.h"

#pragma GCC visibility push(hidden)

/* Notes where the socket is when the library is loaded, before the program can change anything. */
void listener_remember(void);
/* Returns a connection that can be trusted with the arena, or a negative error number. It needs the lock. */
int listener_connect(void);
/* Tells the daemon that this process is not being recorded, and why. It needs the lock. */
void listener_report_absence(int reason);

#pragma GCC visibility pop
