#include "ctl/remote/otlp/follow.h"

#include <errno.h>
#include <poll.h>

#include "ctl/cli/cli.h"
#include "ctl/cli/names.h"
#include "ctl/remote/connection.h"
#include "ctl/remote/input.h"
#include "daemon/lib/otlp/otlp.h"

#define RECONNECT_MS 1000
/* A snapshot can slip between the list and the wait, which go by different connections. */
#define LIST_AGAIN_MS 10000
#define POSITION_GROUP "Last snapshot"

typedef struct SnapshotFollower {
    const char *session;
    const Query *query;
    OtlpSender *sender;
    char *position_path;
    uint64_t last_number;
    int64_t last_wall_ns;
    bool is_configured, has_reported_outage;
} SnapshotFollower;

static void follower_clear(SnapshotFollower *follower) {
    g_free(follower->position_path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SnapshotFollower, follower_clear)

bool source_takes_snapshots(const char *source) {
    if (!input_is_remote(source) || strchr(source, '@'))
        return false;
    g_autoptr(Reply) status = daemon_call_verb(PB__REQUEST__VERB__STATUS, source, NULL);
    for (size_t i = 0; status && i < status->sessions[0]->n_options; i++)
        if (g_str_has_prefix(status->sessions[0]->options[i], "keep="))
            return true;
    if (status && status->sessions[0]->n_rules > 0)
        return true;
    g_autoptr(Reply) list = daemon_call_verb(PB__REQUEST__VERB__SNAPSHOTS, source, NULL);
    return !status && list && list->n_snapshots > 0;
}

static bool load_position(SnapshotFollower *follower, GError **error) {
    g_autofree char *own_folder = g_build_filename(g_get_user_state_dir(), "traced", NULL);
    const char *folder = g_getenv("STATE_DIRECTORY") ?: own_folder;
    if (g_mkdir_with_parents(folder, 0700) < 0)
        return fail_errno(error, errno, "cannot make the folder '%s'", folder);
    g_autofree char *hash =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, follower->sender->settings->label, -1);
    follower->position_path = g_strdup_printf("%s/push-%s-%.12s", folder, follower->session, hash);

    g_autoptr(GKeyFile) file = g_key_file_new();
    g_autoptr(GError) cause = NULL;
    if (!g_key_file_load_from_file(file, follower->position_path, G_KEY_FILE_NONE, &cause))
        return g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_NOENT) ||
               fail(error, "cannot read '%s': %s; remove it to send all stored snapshots again",
                    follower->position_path, cause->message);
    follower->last_number = g_key_file_get_uint64(file, POSITION_GROUP, "number", NULL);
    follower->last_wall_ns = g_key_file_get_int64(file, POSITION_GROUP, "unix_ns", NULL);
    return true;
}

static bool save_position(SnapshotFollower *follower, const Pb__Snapshot *snapshot, GError **error) {
    g_autoptr(GKeyFile) file = g_key_file_new();
    follower->last_number = snapshot->number;
    follower->last_wall_ns = MAX(follower->last_wall_ns, snapshot->wall_ns);
    g_key_file_set_uint64(file, POSITION_GROUP, "number", follower->last_number);
    g_key_file_set_int64(file, POSITION_GROUP, "unix_ns", follower->last_wall_ns);
    return g_key_file_save_to_file(file, follower->position_path, error);
}

/* Numbers start again if the daemon's state folder is emptied, so a later time also marks a new snapshot. */
static bool is_new(const SnapshotFollower *follower, const Pb__Snapshot *snapshot) {
    return snapshot->number > follower->last_number || snapshot->wall_ns > follower->last_wall_ns;
}

static bool is_stored(const SnapshotFollower *follower, uint64_t number) {
    g_autoptr(Reply) list = daemon_call_verb(PB__REQUEST__VERB__SNAPSHOTS, follower->session, NULL);
    for (size_t i = 0; list && i < list->n_snapshots; i++)
        if (list->snapshots[i]->number == number)
            return true;
    return false;
}

/* Clears `*goes_on` if the snapshot has gone, or the daemon has. The next list then says what is left. */
static bool push_snapshot(SnapshotFollower *follower, const Pb__Snapshot *snapshot, bool *goes_on,
                          GError **error) {
    OtlpSender *sender = follower->sender;
    g_autofree char *source = snapshot_source(snapshot, follower->session);
    g_autoptr(GError) cause = NULL;
    g_autoptr(Input) input = input_open(source, &cause);
    *goes_on = input || is_stored(follower, snapshot->number);
    if (!*goes_on)
        return true;
    if (follower->last_number > 0 && snapshot->number > follower->last_number + 1)
        cli_say("warning: the %s snapshot(s) before %s were deleted before they could be sent",
                format_count(snapshot->number - follower->last_number - 1).text, source);
    if (!input) {
        cli_say("warning: %s is not sent: %s", source, cause->message);
        return save_position(follower, snapshot, error);
    }

    sender->counts = (OtlpCounts){ 0 };
    if (!otlp_encode(input, follower->query, OTLP_INCIDENT, &sender->target, error))
        return false;
    g_autofree char *counts = otlp_sender_describe(sender);
    *goes_on = !sender->failure;
    if (*goes_on && !save_position(follower, snapshot, error))
        return false;
    cli_say("%s (%s): %s", source, snapshot->reason, counts);
    return !sender->failure || sender->is_interrupted || fail(error, "%s", sender->failure);
}

/* A session of sessions.d comes back after a change to its file, so it never ends for good. */
static bool has_session_ended(SnapshotFollower *follower) {
    g_autoptr(Reply) status = daemon_call_verb(PB__REQUEST__VERB__STATUS, follower->session, NULL);
    if (!status) {
        /* If the daemon answers one request and then fails this one again, the session was deleted. */
        g_autoptr(Reply) info = daemon_call_verb(PB__REQUEST__VERB__INFO, NULL, NULL);
        status = daemon_call_verb(PB__REQUEST__VERB__STATUS, follower->session, NULL);
        if (!status)
            return info && !follower->is_configured;
    }
    follower->is_configured = status->sessions[0]->configured;
    return !follower->is_configured && status->sessions[0]->state == PB__SESSION_STATUS__STATE__STOPPED;
}

/* Sets `*is_done` if the session has ended, and all its snapshots are sent. */
static bool push_new_snapshots(SnapshotFollower *follower, bool *is_done, GError **error) {
    /* The state is read first, so that the list of a stopped session is its last. */
    bool has_ended = has_session_ended(follower);
    g_autoptr(GError) cause = NULL;
    g_autoptr(Reply) list = daemon_call_verb(PB__REQUEST__VERB__SNAPSHOTS, follower->session, &cause);
    if (!list && !follower->has_reported_outage && !has_ended)
        cli_say("%s; trying again", cause->message);
    follower->has_reported_outage = !list;

    bool goes_on = true;
    for (size_t i = 0; list && goes_on && i < list->n_snapshots; i++)
        if (is_new(follower, list->snapshots[i]) &&
            !push_snapshot(follower, list->snapshots[i], &goes_on, error))
            return false;
    *is_done = has_ended && goes_on;
    return true;
}

/* Returns a connection that becomes readable with the session's next snapshot, or NULL. */
static Connection *await_snapshot(const char *session) {
    g_autoptr(Connection) connection = connection_open(NULL);
    Pb__Request request = request_new(PB__REQUEST__VERB__SNAPSHOTS, session);
    PB_SET(&request, wait, true);
    if (!connection || !connection_send(connection, &request, NULL, 0, NULL))
        return NULL;
    return g_steal_pointer(&connection);
}

/* Returns false on a signal. */
static bool wait_for_news(const SnapshotFollower *follower, Connection *waiting) {
    struct pollfd fds[] = { { follower->sender->signal_fd, POLLIN, 0 },
                            { waiting ? waiting->fd : -1, POLLIN, 0 } };
    poll(fds, G_N_ELEMENTS(fds), waiting ? LIST_AGAIN_MS : RECONNECT_MS);
    g_autoptr(Reply) reply = fds[1].revents ? connection_receive(waiting, NULL) : NULL;
    /* A refusal comes at once, so asking again without a pause would spin. */
    if (fds[1].revents && !reply)
        poll(fds, 1, RECONNECT_MS);
    return !fds[0].revents;
}

bool otlp_follow(const char *session, const Query *query, OtlpSender *sender, GError **error) {
    g_auto(SnapshotFollower) follower = { session, query, sender };
    if (!load_position(&follower, error))
        return false;
    cli_say("sending the snapshots of '%s' to %s, until Ctrl-C", session, sender->settings->label);
    for (bool is_done = false; !is_done;) {
        g_autoptr(Connection) waiting = await_snapshot(session);
        if (!push_new_snapshots(&follower, &is_done, error))
            return false;
        if (is_done)
            cli_say("session '%s' has ended, so no further snapshot will come", session);
        else
            is_done = !wait_for_news(&follower, waiting);
    }
    return true;
}
