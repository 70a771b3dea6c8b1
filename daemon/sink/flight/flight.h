/*
 * A session's flight recorder: its store, its triggers and its snapshots. With --keep the store is all that
 * the session has until it stops, when what is held becomes its file. A session with triggers alone has both.
 */
#pragma once

#include "daemon/session/session.h"
#include "daemon/sink/flight/snapshot_set.h"
#include "daemon/sink/flight/snapshot_window.h"
#include "daemon/sink/flight/triggers.h"

struct Flight {
    Session *session;
    Store *store;
    Charge charge;
    Triggers *triggers;
    GQueue shots;  /* the snapshots that are not written yet */
    int output_fd; /* that `record` passed for its file, or -1 */
    Timer timer;

    int64_t full_until_ns; /* firings are suppressed without another look at the caps */
    int64_t sweep_at_ns;
    size_t sweep_at_size; /* of the tables */
};

/* Life: flight.c. Opening does nothing unless the session, which has its tables, asks for a recorder. */
bool flight_open(Session *session, GError **error);
/* The same with a store that exists, or NULL. */
bool flight_open_with(Session *session, Store *store, GError **error);
/* Writes its pending snapshots. With --keep it also stores what is held, and then calls `done` with the
 * session. */
void flight_close(Session *session, SpoolCallback *done);
/* Takes up the rules that the session's options have now. */
bool flight_set_rules(Session *session, GError **error);
/* By then it drains fully, looks for stuck spans and closes the snapshots that are due. */
void flight_wake_at(Flight *flight, int64_t ns);
/* The earliest time that --keep covers. */
int64_t flight_horizon(const Flight *flight, int64_t now_ns);
/* What is held as a closed excerpt, from `before_ns` ago at the most. */
Excerpt *flight_excerpt(Flight *flight, int64_t before_ns);
/* Adds a line (char *) for each rule that names something never seen. */
void flight_list_warnings(const Flight *flight, GPtrArray *warnings);

/* The session's news. */
void flight_add_tables(Flight *flight, GBytes *changes);
void flight_add_chunk(Flight *flight, const Chunk *chunk);
/* Its threads' chunks were flushed. With `is_exact`, so was all that they had committed before `ns`. */
void flight_note_flush(Flight *flight, int64_t ns, bool is_exact);
void flight_end_thread(Flight *flight, uint32_t thread);

/* Snapshots: shot.c. `snapshot` is NULL if there is an error. */
typedef void ShotCallback(void *context, const Snapshot *snapshot, const GError *error);
bool flight_snapshot(Flight *flight, const char *reason, int64_t before_ns, ShotCallback *done, void *context,
                     GError **error);
void flight_on_firing(void *flight, const Firing *firing);
/* Hands the snapshots whose window ends by `ns` to the worker. */
void flight_close_shots(Flight *flight, int64_t ns);
/* Closes them all if they pin too much memory. */
void flight_relieve(Flight *flight);
/* They are written all the same. */
void flight_abandon_shots(Flight *flight);
/* Calls back once the snapshots that are nearly due have been written. */
void flight_settle(Session *session, Callback *done, void *context);

/* Drops the rows of threads and processes of which nothing is left: sweep.c. */
void flight_sweep(Flight *flight, int64_t now_ns);

/* From one daemon to the next: restart.c. */
bool flight_outlives_daemon(const Session *session);
char *flight_image_path(const Session *session);
/* Gives a session with --keep its tables and its recorder, or writes its file if it is not to go on. */
bool flight_resume(Session *session, bool goes_on, int64_t *ret_end_ns, GError **error);
