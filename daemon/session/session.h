/*
 * A session is one recording: its settings, its state, a list of sources, and a channel to its sinks. It
 * does not know what kind of sources and sinks it has; the manager chooses them.
 *
 *     WAITING -> RUNNING <-> PAUSED      each of the three -> STOPPING -> STOPPED
 *     STOPPED -> STOPPING, while a stopped session is cleared       any state -> DELETED
 *
 * A session never reads anything itself. Whoever needs its events up to now calls session_sync() and waits.
 * Sessions are reference counted, because requests and jobs outlive them.
 */
#pragma once

#include "daemon/session/channel.h"
#include "daemon/session/source.h"

typedef struct Session Session;

typedef enum SessionState {
    SESSION_WAITING, /* for its --delay */
    SESSION_RUNNING,
    SESSION_PAUSED,
    SESSION_STOPPING, /* its sources are being read for the last time, or its storage is being finished */
    SESSION_STOPPED,
    SESSION_DELETED,
} SessionState;

typedef struct SessionHandlers {
    /*
     * The state has changed from `former`, or, if that is still the state, something else that is stored has
     * changed. This may be called while rings are being read.
     */
    void (*changed)(Session *session, SessionState former);
    GDestroyNotify free_context;
} SessionHandlers;

typedef void SessionCallback(Session *session, void *context);
/* All that was written before `synced_ns` has been read. */
typedef void SyncCallback(Session *session, int64_t synced_ns, void *context);

/* `options` are "name=value" pairs. The session is WAITING, and its channel is closed. */
Session *session_new(Runtime *runtime, uid_t owner, const char *name, char *const *options, size_t n_options,
                     GError **error);
Session *session_ref(Session *session);
void session_unref(Session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_unref)
void session_set_handlers(Session *session, const SessionHandlers *handlers, void *context);
void *session_context(const Session *session);

const char *session_name(const Session *session);
uid_t session_owner(const Session *session);
/* The id changes when the session is cleared. */
uint64_t session_id(const Session *session);
char *const *session_pairs(const Session *session);
const SessionSpec *session_spec(const Session *session);
Channel *session_channel(Session *session);
SessionState session_state(const Session *session);
/* Returns NULL until the session is STOPPING. */
const char *session_stop_reason(const Session *session);
bool session_has_failed(const Session *session);
/* Returns whether its sources keep events. A session that is STOPPING goes on as it was. */
bool session_is_recording(const Session *session);
/* Returns whether each process is paused until it calls traced_resume(). */
bool session_awaits_resume(const Session *session);

static inline bool session_keeps(const Session *session) {
    return keep_is_given(&session_spec(session)->keep);
}

/* Fills in a reply, which borrows the session's texts. The sinks add to it unless `parts` is NULL. */
void session_describe(const Session *session, Pb__SessionStatus *status, GPtrArray *parts);
/* Fills in the session's own fields of its stored form, apart from the status. */
void session_store(const Session *session, Pb__StoredSession *stored);
/* The reverse, for a session that has not started yet. */
void session_restore(Session *session, const Pb__StoredSession *stored);
/* Marks a restored session that cannot go on. An earlier reason is kept. */
void session_restore_as_stopped(Session *session, const char *reason, bool has_failed);
/* Gives a session that has stopped another reason, as when its file could be written after all. */
void session_correct_stop(Session *session, const char *reason, bool has_failed);

void session_rename(Session *session, const char *name);
/* Replaces the trigger rules in its settings and options, and returns the former rules.
 * Either may be NULL. */
GPtrArray *session_swap_triggers(Session *session, GPtrArray *texts);

/* Opens the channel on new tables. Sinks and sources can then be added. */
void session_open(Session *session);
void session_add_source(Session *session, Source *source);
/* Closes a source that has ended early. */
void session_remove_source(Session *session, Source *source);
Source *session_find_source(const Session *session, const SourceOps *ops);
const GPtrArray *session_sources(const Session *session);

/* Starts the clock of a session that has its sinks, or goes on with a restored session. */
void session_start(Session *session);
/* Call after session_sync(), so that the change applies to no earlier event. */
void session_set_paused(Session *session, bool is_paused);
/* The session's other processes go on waiting, each for its own call or for `tracedctl resume`. */
void session_note_resumed_by_program(Session *session);
/* Reads the sources for the last time and finishes the sinks.
 * This does nothing if the session is stopping. */
void session_stop(Session *session, const char *reason);
/* Calls back once the session is STOPPED or DELETED, which may be at once. */
void session_when_stopped(Session *session, SessionCallback *done, void *context);
void session_forget_waiter(Session *session, void *context);
/* Discards all that the session holds, and has `open_sinks` give it new sinks. It must not be STOPPING. */
bool session_clear(Session *session, bool (*open_sinks)(Session *session, GError **error), GError **error);
/* Closes everything at once, without reading. Also needed for a session that was opened but never started. */
void session_delete(Session *session);
/* The same at shutdown, but the storage is left in a state from which the next daemon can go on. */
void session_suspend(Session *session);

/* Calls back from the loop once each source has read up to now. */
void session_sync(Session *session, SyncCallback *done, void *context);
/*
 * Calls back once all that has happened by now can be read from the storage, up to `size`. Unlike a sync,
 * this also waits for processes that have only just said hello, been renamed or died.
 */
void session_checkpoint(Session *session, SinkCallback *done, void *context);
/* Has the sources that can do so read before this returns. Call it before a client claims its row. */
void session_read_now(Session *session);
/* Passes on what has been read so far. `done` may be NULL. */
void session_flush(Session *session, SinkCallback *done, void *context);
/* Flushes if that is due. */
void session_housekeep(Session *session, int64_t now_ns, bool daemon_is_idle);
/* Lets the sources and sinks mark their rows, removes all that are unmarked, and tells them. */
void session_finish_sweep(Session *session);
void session_visit_open_spans(Session *session, WriterVisitor *visit, void *context);
