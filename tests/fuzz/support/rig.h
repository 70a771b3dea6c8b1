/* The real daemon inside a fuzz target, on a socket and a state folder of its own.
 * The target turns its loop. */
#pragma once

#include "daemon/manager/manager.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Opens the daemon at the first call. It is closed at exit, and must then have refunded everything. */
Manager *rig_manager(void);
int rig_connect(void);
/* Turns the loop until the packets sent by now have been read, and each worker has caught up once. */
void rig_catch_up(void);
/* Turns the loop until the session's sources have read all that there is. */
void rig_sync(Session *session);
/* Ends every client and session, and aborts if that leaves a quota charged. */
void rig_reset(void);

/* Takes a NULL-terminated list of options.
 * The session writes its capture to `fd`, which stays the caller's. */
Session *rig_start_session(char **options, int fd);
/* Stops it, and aborts unless its capture is sound and can be exported. */
void rig_check_session(Session *session, int fd);

/* Takes bytes off the front of an input. Those that it lacks read as zeros. */
void take_bytes(const uint8_t **data, size_t *size, void *ret, size_t n);
