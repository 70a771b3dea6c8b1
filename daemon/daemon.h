/* What the parts of the daemon share. All of it belongs to the drain thread. */
#pragma once

#include "daemon/client/futex_waiter.h"
#include "daemon/runtime/quota.h"
#include "daemon/runtime/timebase.h"
#include "daemon/runtime/worker.h"

typedef struct Client Client;
typedef struct Flight Flight;
typedef struct Member Member;
typedef struct Ring Ring;
typedef struct Server Server;
typedef struct Session Session;
typedef struct Tap Tap;
typedef struct TickLog TickLog;
typedef struct TickOverrides TickOverrides;

typedef struct Daemon {
    DaemonSettings settings;
    char *boot_id;
    Loop *loop;
    Quotas *quotas;
    Sentinels *sentinels;
    Server *server;

    /* Apart, so that a slow disk or service manager does not hold up a new process. */
    Worker *proc_worker, *disk_worker, *chore_worker, *snapshot_worker;

    GHashTable *clients; /* by the inode of the arena */
    GHashTable *clients_by_pid;
    GPtrArray *polled; /* the clients that are not parked */
    GPtrArray *sessions;
    GQueue albums, closing_followers;
    TickOverrides *tick_overrides;
    Timer drain_timer;
    int64_t tidy_at_ns;
    int64_t unshared_ns; /* spent in drain_fully() since the last round */

    unsigned n_busy; /* jobs and threads that a shutdown must wait for */
    bool stopping;
    Timebase timebase;
} Daemon;

/* Takes a daemon that has only its settings. If it gets as far as a loop, it must be closed. */
bool daemon_open(Daemon *daemon, GError **error);
bool daemon_close(Daemon *daemon, GError **error);
/* A callback that sets the bool at `flag`. */
void set_flag(void *flag);
