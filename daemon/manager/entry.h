/*
 * An entry is what the manager knows of a session beyond the session itself: whom it may record, and where it
 * is stored. The entry is the session's context, and is freed with it.
 *
 * The state folder holds each session's capture and, beside it, its definition, so that both outlast the
 * daemon.
 */
#pragma once

#include "daemon/session/session.h"
#include "daemon/sink/flight/snapshot_set.h"

#define CAPTURE_SUFFIX ".traced"
#define DEFINITION_SUFFIX ".session"

typedef struct SessionEntry {
    struct Manager *manager;
    SnapshotSets *snapshot_sets;
    GArray *roots;        /* a ProcessKey for each --pid */
    GPtrArray *unmatched; /* the options that select by name or unit, and have matched no process yet */
    bool sees_all_users;  /* an administrator started it */
    bool is_transient;    /* it ends with the connection that started it */
    bool is_configured;   /* it comes from a file in sessions.d */
    bool has_passed_file;
    bool is_listed;
    char *path;           /* of its capture; NULL if that is not in the state folder */
    Charge stored_charge; /* for the capture, once the session has stopped */
} SessionEntry;

static inline SessionEntry *entry_of(const Session *session) {
    return session_context(session);
}

void entry_free(void *context);
/* The same as session_describe(), with the entry's own fields. */
void entry_describe(const Session *session, Pb__SessionStatus *status, GPtrArray *parts);
/* Gives a new session its path in the state folder. */
bool entry_choose_path(Session *session, GError **error);
/* These two change the files on the disk worker. */
void entry_save(Session *session);
void entry_remove_files(Session *session);
/* Call after the disk worker's jobs. Adds a warning if the session's state could not be saved. */
void entry_warn_if_unsaved(Session *session);
/* The reverse of saving, for a session that has just been made from the stored name and options. */
void entry_restore(Session *session, const Pb__StoredSession *stored, const char *path);

char *sessions_folder(const Runtime *runtime);
