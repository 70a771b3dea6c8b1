/*
 * A snapshot set holds the snapshots of one user's session name. It outlasts its sessions, and goes on
 * counting after its snapshots are deleted, so that NAME@N never comes to mean something else.
 */
#pragma once

#include "daemon/runtime/runtime.h"
#include "proto/control.pb-c.h"

typedef Pb__Snapshot Snapshot;

typedef struct SnapshotSets {
    Runtime *runtime;
    GQueue all;
} SnapshotSets;

/* Somebody who waits for a set's next snapshot. The set takes the waiter off its list before the call. */
typedef struct SnapshotWaiter SnapshotWaiter;
struct SnapshotWaiter {
    void (*added)(SnapshotWaiter *waiter, const Snapshot *snapshot);
};

typedef struct SnapshotSet {
    Runtime *runtime;
    uid_t owner;
    char *name;
    char *prefix;       /* of its files' paths */
    char *shown_prefix; /* the same as `record` names it; NULL in the state folder */
    int folder_fd;      /* for `record`, or -1 */
    uint64_t last_number;
    GPtrArray *snapshots; /* oldest first */
    uint64_t n_bytes;
    Charge charge;
    GPtrArray *waiters;
} SnapshotSet;

/* Lists the sets in the state folder. */
void snapshot_sets_load(SnapshotSets *sets);
void snapshot_sets_clear(SnapshotSets *sets);
SnapshotSet *snapshot_sets_find(SnapshotSets *sets, uid_t owner, const char *name);
/* Returns whether the name has any snapshot. */
bool snapshot_sets_hold(SnapshotSets *sets, uid_t owner, const char *name);
/* Finds the set, or makes it. */
SnapshotSet *snapshot_sets_get(SnapshotSets *sets, uid_t owner, const char *name, GError **error);
/* Adds a set beside the output of `record`.
 * Takes ownership of the folder, which `shown_prefix` leads into. */
void snapshot_sets_add_beside(SnapshotSets *sets, uid_t owner, const char *name, int folder_fd,
                              const char *shown_prefix, uint64_t last_number);

char *snapshot_set_path(const SnapshotSet *set, uint64_t number);
/* `which` is a number or "last". */
const Snapshot *snapshot_set_find(const SnapshotSet *set, const char *which, GError **error);
/* Lists a copy of a snapshot whose file has been written, and tells the waiters. The set supplies its
 * `source`. */
const Snapshot *snapshot_set_add(SnapshotSet *set, const Snapshot *written);

/* These change the files on the snapshot worker. */
void snapshot_set_remove(SnapshotSet *set, const Snapshot *snapshot);
void snapshot_set_remove_all(SnapshotSet *set);
void snapshot_set_save(SnapshotSet *set);
