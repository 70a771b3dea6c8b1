/*
 * A session: which processes are recorded, through which filter, and where their chunks go. Every chunk of
 * every source passes through session_add_chunk(). Sessions are counted references, since requests outlive
 * them.
 */
#pragma once

#include "daemon/client/client.h"
#include "daemon/lib/capture/filter.h"
#include "daemon/lib/config/session_spec.h"
#include "daemon/sink/spool.h"
#include "proto/control.pb-c.h"

typedef struct Kernel Kernel;
typedef void SessionCallback(Session *session, void *context);

struct Session {
    Daemon *daemon;
    uint64_t id;              /* changes when it is cleared */
    Pb__SessionStatus status; /* owns its name, options and reason */
    SessionSpec spec;
    Filter *filter;
    GArray *roots;       /* ProcessKey, for each --pid */
    bool sees_all_users; /* an administrator started it */
    bool is_transient, is_deleted, is_stopping, awaits_resume;
    int64_t started_ns; /* when its --delay ends */
    Timer timer;

    Tables *tables; /* NULL once it has stopped */
    struct Bookmarks *bookmarks;
    GHashTable *members;
    GHashTable *units;      /* of all the processes that it has held; maps to the uid seen there, plus one */
    GHashTable *name_bytes; /* by uid: what that user's processes have added to the tables */
    GPtrArray *remarks;
    uint64_t n_events_left;

    char *path; /* NULL if it is not stored in the state folder */
    Spool *spool;
    Flight *flight; /* NULL without --keep or a trigger */
    Kernel *kernel; /* NULL without probes, context switches or samples */
    GQueue watchers;
    TickLog *tick_log; /* NULL until the first chunk of a session with --log-ticks */
    GPtrArray *followers;
    GArray *stop_waiters;
    int64_t flush_at_ns;
    Charge session_charge, stored_charge, names_charge;
};

static inline bool session_keeps(const Session *session) {
    return keep_is_given(&session->spec.keep);
}

/* Life: session.c */
Session *session_new(Daemon *daemon, Peer owner, const char *name, char *const *options, size_t n_options,
                     GError **error);
Session *session_ref(Session *session);
void session_unref(Session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_unref)
Session *sessions_find(Daemon *daemon, uid_t owner, const char *name);

/* Lists a session that has its tables and its output, and starts its clock. */
void session_launch(Session *session);
void session_set_paused(Session *session, bool paused);
/* Drains its processes for the last time and finishes its file. `done` may be NULL. */
void session_stop(Session *session, const char *reason, SessionCallback *done, void *context);
/* The same from inside a drain, which must not be disturbed: it takes no more events, and stops soon. */
void session_stop_soon(Session *session, const char *reason, bool failed);
void session_when_stopped(Session *session, SessionCallback *done, void *context);
void session_forget_waiter(Session *session, void *context);
bool session_clear(Session *session, GError **error);
void session_delete(Session *session);
/* At shutdown, after its clients: finishes its file, but leaves it defined and running for the next daemon.
 */
void session_leave_behind(Session *session);
/* Calls back once all that was committed before now can be read from its file, to `size`. */
void session_checkpoint(Session *session, SpoolCallback *done, void *context);
/* Reads all that its processes have committed. */
void session_drain(Session *session);
void session_note_resumed_by_program(Session *session);

static inline void session_count_events(Session *session, uint64_t n) {
    if (G_UNLIKELY(n > 0 && (session->n_events_left -= MIN(n, session->n_events_left)) == 0))
        session_stop_soon(session, "it reached --max-events", false);
}

/* Which processes: session_match.c */
void session_consider(Session *session, Client *client, bool is_new_client);
void session_note_units(Session *session, const Process *process);
void session_note_departure(Session *session, const Member *member);
bool session_holds_unit(const Session *session, const char *glob);
/* Logs why a process was turned away, and tells the sessions that might have wanted it. */
void sessions_note_refusal(Daemon *daemon, Peer peer, const char *reason);

/* Where chunks go: session_output.c */
void session_reset_tables(Session *session);
bool session_open_output(Session *session, SpoolTarget target, GError **error);
bool session_add_follower(Session *session, uid_t uid, int fd, GError **error);
/* At shutdown: cuts off those that are still being sent the end of a session. */
void sessions_abandon_followers(Daemon *daemon);
/* Finishes its outputs and then calls `done`; or with no `done`, abandons them. */
void session_close_outputs(Session *session, SpoolCallback *done);
/* Takes ownership. */
void session_add_chunk(Session *session, Chunk *chunk);
/* No more of its chunks will come. */
void session_end_thread(Session *session, uint32_t thread);
/* Call after adding rows to its tables. */
void session_count_names(Session *session);
/* The same for rows that a process caused. It is at fault if its user has had its share. */
void session_count_names_of(Session *session, Client *client);
/* A user other than the owner may fill a quarter of the owner's quota, so that it cannot stop the session. */
bool session_has_room_for_names_of(const Session *session, uid_t uid);
void session_flush(Session *session, SpoolCallback *done, void *context);
/* Makes sure that a flush will come, though no client may be left to poll. */
void session_flush_soon(Session *session);
/* Flushes if that is due. */
void session_tidy(Session *session, int64_t now_ns, bool daemon_is_idle);
bool session_holds_back(const Session *session);
/* Adds a line to its status and a notice to its capture. */
void session_warn(Session *session, const char *format, ...) G_GNUC_PRINTF(2, 3);
