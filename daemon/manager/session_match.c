/* Which processes a session records. */
#include <fnmatch.h>

#include "daemon/client/drain.h"
#include "daemon/lib/spans/selection.h"
#include "daemon/manager/state_folder.h"
#include "daemon/runtime/log.h"
#include "daemon/session/resume_points.h"
#include "daemon/session/session.h"
#include "daemon/sink/flight/flight.h"
#include "daemon/source/ring/subscription.h"

#define MAX_UNITS 4096

static bool same_process(ProcessKey a, ProcessKey b) {
    return a.pid == b.pid && a.start_time == b.start_time;
}

static bool descends_from(const Client *client, ProcessKey root) {
    /* With no start time it was gone at once, so it cannot be a later owner of the pid. */
    if (client->peer.pid == root.pid && (client->lineage.start_time ?: root.start_time) == root.start_time)
        return true;
    for (guint i = 0; i < client->lineage.ancestors->len; i++)
        if (same_process(g_array_index(client->lineage.ancestors, ProcessKey, i), root))
            return true;
    return false;
}

/* A process may claim any unit, so a claim counts only where that unit, or the session, is its own user's. */
static bool may_believe_units(const Session *session, const Client *client) {
    uid_t uid = client->peer.uid;
    return !client->lineage.units_are_hints || uid == 0 || uid == session->status.owner ||
           g_hash_table_lookup(session->units, client->row.unit) == GSIZE_TO_POINTER((size_t)uid + 1);
}

/* The kernel cuts a process's name to 15 bytes, so its command's file name counts too. */
static bool any_name_matches(const GPtrArray *globs, const Process *process) {
    g_autofree char *command = g_path_get_basename(process->n_command ? process->command[0] : "");
    for (guint i = 0; globs && i < globs->len; i++)
        if (fnmatch(globs->pdata[i], process->name, 0) == 0 || fnmatch(globs->pdata[i], command, 0) == 0)
            return true;
    return false;
}

static bool may_see(const Session *session, uid_t uid) {
    return session->sees_all_users || session->status.owner == uid;
}

static bool selects(const Session *session, const Client *client) {
    const SessionSpec *spec = &session->spec;
    if (!may_see(session, client->peer.uid))
        return false;
    for (guint i = 0; i < session->roots->len; i++)
        if (descends_from(client, g_array_index(session->roots, ProcessKey, i)))
            return true;
    if (may_believe_units(session, client) && (any_unit_matches(spec->units, client->row.unit) ||
                                               any_unit_matches(spec->user_units, client->row.user_unit)))
        return true;
    return spec->all || any_name_matches(spec->names, &client->row);
}

void session_consider(Session *session, Client *client, bool is_new_client) {
    if (!session->tables || session->status.state == PB__SESSION_STATUS__STATE__WAITING ||
        !selects(session, client))
        return;
    if (!session_has_room_for_names_of(session, client->peer.uid)) {
        session_warn(session,
                     "processes of user %u are not recorded: it has had its share of --max-name-memory",
                     client->peer.uid);
        return;
    }
    /* What is in its rings already is older than the session. */
    if (!is_new_client)
        drain_fully(client);
    if (!member_new(session, client, is_new_client)) {
        session_warn(
            session,
            "process %d is not recorded: it is in %u other sessions, which is the daemon's --max-process-sessions",
            client->peer.pid, client->members->len);
        return;
    }
    /* With --keep, rows come and go. */
    bool is_new = !session->bookmarks || !bookmarks_process(session->bookmarks, client->row.identity);
    PB_SET(&session->status, n_processes,
           session_keeps(session) ? session->status.n_processes + is_new
                                  : tables_n_processes(session->tables) - 1);
    if (!is_new_client)
        client_publish(client);
}

void session_note_units(Session *session, const Process *process) {
    const char *units[] = { process->unit, process->user_unit };
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (*units[i] && g_hash_table_size(session->units) < MAX_UNITS &&
            g_hash_table_insert(session->units, g_strdup(units[i]),
                                GSIZE_TO_POINTER((size_t)process->uid + 1)))
            state_folder_save(session);
}

void session_note_departure(Session *session, const Member *member) {
    if (member->client->ended && session->flight)
        triggers_note_ending(session->flight->triggers, member->process);
    if (member->client->ended && !session->daemon->stopping)
        session_flush_soon(session);
}

bool session_holds_unit(const Session *session, const char *glob) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, session->units);
    for (const char *unit; g_hash_table_iter_next(&iterator, (void **)&unit, NULL);)
        if (unit_matches(glob, unit))
            return true;
    return false;
}

void sessions_note_refusal(Daemon *daemon, Peer peer, const char *reason) {
    log_peer(peer.uid, peer.pid, "not traced: %s", reason);
    for (guint i = 0; i < daemon->sessions->len; i++) {
        Session *session = daemon->sessions->pdata[i];
        if (session->tables && session->spec.all && may_see(session, peer.uid))
            session_warn(session, "process %d is not recorded: %s", peer.pid, reason);
    }
}
