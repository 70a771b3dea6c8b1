/*
 * The manager joins clients to sessions. It keeps the list of sessions, offers each client to each of them,
 * and hears of every change in a session, which it saves, logs and reports to systemd.
 */
#pragma once

#include "daemon/client/clients.h"
#include "daemon/manager/entry.h"
#include "daemon/source/ring/tick_overrides.h"

typedef struct Manager {
    Runtime *runtime;
    Clients *clients;
    GPtrArray *sessions; /* it holds a reference to each */
    GHashTable
        *config_errors; /* why a file of sessions.d was refused, by its session's name; "" is the folder */
    SnapshotSets snapshot_sets;
    TickOverrides *tick_overrides;
    Timer status_timer;
} Manager;

Manager *manager_new(Runtime *runtime);
/* At shutdown, reads everything for the last time,
 * and leaves the sessions for the next daemon to go on with. */
void manager_suspend(Manager *manager);
/* Call once no hold on the runtime is left. */
void manager_free(Manager *manager);

/* Makes a session that is not listed yet. The caller opens it, gives it its outputs, and launches it. */
Session *manager_new_session(Manager *manager, Peer owner, const char *name, char *const *options,
                             size_t n_options, GError **error);
/* Lists and starts a session. */
void manager_launch(Session *session);
bool manager_clear(Session *session, GError **error);
/* Deletes a session and its files, whether or not it was launched. Its snapshots stay. */
void manager_delete(Session *session);
Session *manager_find(const Manager *manager, uid_t owner, const char *name);

/* Tells systemd how many processes and sessions there are. */
void manager_report_status(Manager *manager);
