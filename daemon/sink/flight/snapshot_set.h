/*
 * The snapshots of one user's session name. An album outlasts its sessions, and goes on counting after its
 * snapshots are deleted, so that NAME@N never comes to mean something else.
 */
#pragma once

#include "daemon/daemon.h"
#include "proto/control.pb-c.h"

typedef Pb__Snapshot Snapshot;

typedef struct Album {
    Daemon *daemon;
    uid_t owner;
    char *name;
    char *prefix;       /* of its files' paths */
    char *shown_prefix; /* the same as `record` names it; NULL in the state folder */
    int folder_fd;      /* for `record`, or -1 */
    uint64_t last_number;
    GPtrArray *snapshots; /* oldest first */
    uint64_t n_bytes;
    Charge charge;
    GPtrArray *waiters; /* the Calls that wait for the next snapshot */
} Album;

/* Lists those in the state folder. */
void albums_load(Daemon *daemon);
void albums_free(Daemon *daemon);
Album *albums_find(Daemon *daemon, uid_t owner, const char *name);
bool albums_hold(Daemon *daemon, uid_t owner, const char *name);
/* Makes it if need be. */
Album *albums_get(Daemon *daemon, uid_t owner, const char *name, GError **error);
/* One beside the output of `record`. Takes ownership of the folder, which `shown_prefix` leads into. */
void albums_add_beside(Daemon *daemon, uid_t owner, const char *name, int folder_fd, const char *shown_prefix,
                       uint64_t last_number);

char *album_path(const Album *album, uint64_t number);
/* `which` is a number or "last". */
const Snapshot *album_find(const Album *album, const char *which, GError **error);

/* These change the files on the snapshot worker. */
const Snapshot *album_add(Album *album, uint64_t number, const char *reason, int64_t wall_ns,
                          uint64_t n_bytes);
void album_trim(Album *album, uint64_t max_count, uint64_t max_bytes);
void album_save(Album *album);
