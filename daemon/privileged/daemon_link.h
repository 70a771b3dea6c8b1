/* One request to the daemon, on a connection of its own. The daemon has fewer rights than we, and is not
 * trusted. */
#pragma once

#include "daemon/lib/base/error.h"
#include "proto/control.pb-c.h"

static inline void daemon_reply_free(Pb__Reply *reply) {
    pb__reply__free_unpacked(reply, NULL);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pb__Reply, daemon_reply_free)

/* `session` may be NULL. Returns NULL if the daemon refuses, or does not answer in time. */
Pb__Reply *daemon_ask(Pb__Request__Verb verb, const char *session, const int *fds, size_t n_fds,
                      GError **error);
