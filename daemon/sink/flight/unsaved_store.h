/*
 * A recorder that stops on a full disk must not lose what it holds. Its last window stays in memory, where it
 * can still be read, and is saved as soon as there is room. It ends when it has been saved, or when its
 * session is deleted or cleared. At shutdown the descriptor store, if there is one, passes its memory to the
 * next daemon.
 */
#pragma once

#include "daemon/session/session.h"
#include "daemon/sink/flight/snapshot_window.h"

/* This is added to the error that a session stops with while its store is unsaved. */
#define UNSAVED_REMARK "; what it holds stays in memory, and is saved once there is room"

/* Takes ownership of the window and the charge. `path` must last as long as the session. */
void unsaved_store_add(Session *session, SnapshotWindow *window, Charge charge, const char *path,
                       const char *stop_reason);
/* Returns a new reference to the window of a stopped session that has no file yet, or NULL. */
SnapshotWindow *unsaved_store_window(const Session *session);
