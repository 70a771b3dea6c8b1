/* Users, sessions and snapshots by the names that people type. Each result is the caller's to free. */
#pragma once

#include <sys/types.h>

#include "proto/control.pb-c.h"

char *user_name(uid_t uid);
/* Returns NAME for the caller's own session, and USER:NAME for another's. */
char *session_full_name(const Pb__SessionStatus *status);
/* Returns NAME@N, with the USER: of `session` if it was named so. `session` is NULL in a list of all. */
char *snapshot_source(const Pb__Snapshot *snapshot, const char *session);
