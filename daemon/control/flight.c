/* The requests about snapshots and triggers. */
#include "daemon/sink/flight/flight.h"
#include "daemon/control/control.h"
#include "daemon/manager/state_folder.h"

#define MAX_REASON_LENGTH 1024

static void reply_with_snapshots(Call *call, const Snapshot *const *snapshots, size_t n) {
    Pb__Reply reply = PB__REPLY__INIT;
    reply.n_snapshots = n;
    reply.snapshots = (Snapshot **)snapshots;
    call_reply(call, &reply, -1);
}

static void reply_with_snapshot(void *call, const Snapshot *snapshot, const GError *error) {
    if (error)
        call_fail(call, error);
    else
        reply_with_snapshots(call, &snapshot, 1);
}

static bool check_has_recorder(const Session *session, GError **error) {
    const char *name = session->status.name;
    if (session->flight)
        return true;
    if (!session->tables)
        return fail(error, "session '%s' has stopped; 'tracedctl export %s -o FILE' saves what it holds",
                    name, name);
    return fail(error,
                "session '%s' was started without --keep; 'tracedctl export %s -o FILE' saves all of it",
                name, name);
}

static void take_snapshot(void *context, G_GNUC_UNUSED uint64_t size, G_GNUC_UNUSED const GError *failure) {
    Call *call = context;
    const Pb__Request *request = call->request;
    g_autoptr(GError) error = NULL;
    int64_t before_ns = request->has_before_ns ? MAX(request->before_ns, 0) : INT64_MAX;
    if (!check_has_recorder(call->session, &error) ||
        !flight_snapshot(call->session->flight, request->reason ?: "manual", before_ns, reply_with_snapshot,
                         call, &error))
        call_fail(call, error);
}

bool handle_snapshot(Call *call, GError **error) {
    if (call->request->reason && strlen(call->request->reason) > MAX_REASON_LENGTH)
        return fail_usage(error, "a reason takes at most %d bytes", MAX_REASON_LENGTH);
    session_checkpoint(call->session, take_snapshot, call);
    return true;
}

/* The name may be that of a session that was deleted. */
Album *call_find_album(Call *call, GError **error) {
    uid_t owner;
    const char *text;
    if (!call_parse_session_name(call, &owner, &text, error))
        return NULL;
    g_autofree char *name = g_strndup(text, strcspn(text, "@"));
    Daemon *daemon = call->daemon;
    Session *session = sessions_find(daemon, owner, name);
    /* As with their sessions, administrators know the snapshots of a configured one by its bare name. */
    if (!session && !albums_hold(daemon, owner, name) && call->peer.is_admin &&
        text == call->request->session)
        session = sessions_find(daemon, 0, name);
    session = session && (session->status.owner == owner || session->status.configured) ? session : NULL;

    if (session && !call->session)
        call->session = session_ref(session);
    if (session)
        return albums_get(daemon, session->status.owner, name, error);
    if (albums_hold(daemon, owner, name))
        return albums_find(daemon, owner, name);
    fail(error, "there is no session '%s', and no snapshot of one; 'tracedctl list' shows the sessions",
         name);
    return NULL;
}

typedef struct Settling {
    Call *call;
    Callback *then;
    void *context;
} Settling;

static void on_checkpoint(void *context, G_GNUC_UNUSED uint64_t size, G_GNUC_UNUSED const GError *error) {
    g_autofree Settling *settling = context;
    flight_settle(settling->call->session, settling->then, settling->context);
}

void call_settle(Call *call, Callback *then, void *context) {
    if (call->session)
        session_checkpoint(call->session, on_checkpoint,
                           g_memdup2(&(Settling){ call, then, context }, sizeof(Settling)));
    else
        worker_submit(call->daemon->snapshot_worker, NULL, then, context);
}

static void list_snapshots(void *call) {
    g_autoptr(GError) error = NULL;
    const Album *album = call_find_album(call, &error);
    if (album)
        reply_with_snapshots(call, (const Snapshot **)album->snapshots->pdata, album->snapshots->len);
    else
        call_fail(call, error);
}

typedef struct Wait {
    Call *call;
    Album *album;
} Wait;

static Call *end_wait(Wait *taken) {
    g_autofree Wait *wait = taken;
    g_ptr_array_remove(wait->album->waiters, wait);
    session_forget_waiter(wait->call->session, wait);
    return wait->call;
}

void announce_snapshot(Album *album, const Snapshot *snapshot) {
    while (album->waiters->len > 0)
        reply_with_snapshots(end_wait(album->waiters->pdata[0]), &snapshot, 1);
}

static void on_hang_up(void *wait) {
    call_succeed(end_wait(wait));
}

static void on_stopped(Session *session, void *wait) {
    g_autoptr(GError) error = NULL;
    fail(&error, "session '%s' has stopped, so no snapshot will come", session->status.name);
    call_fail(end_wait(wait), error);
}

bool handle_snapshots(Call *call, GError **error) {
    Album *album = call_find_album(call, error);
    if (!album)
        return false;
    if (!call->request->wait) {
        call_settle(call, list_snapshots, call);
        return true;
    }
    if (!call->session)
        return fail(error, "session '%s' was deleted, so no snapshot will come", album->name);
    call->on_hang_up = on_hang_up;
    call->hang_up_context = g_memdup2(&(Wait){ call, album }, sizeof(Wait));
    g_ptr_array_add(album->waiters, call->hang_up_context);
    session_when_stopped(call->session, on_stopped, call->hang_up_context);
    return true;
}

static void succeed(void *call) {
    call_succeed(call);
}

static void reply_when_removed(void *context) {
    Call *call = context;
    worker_submit(call->daemon->disk_worker, NULL, succeed, call);
}

/* After the snapshots that the session's end has hurried on. */
static void delete_snapshots(void *context) {
    g_autofree Wait *wait = context;
    if (wait->album->snapshots->len > 0) {
        album_trim(wait->album, 0, 0);
        album_save(wait->album);
    }
    worker_submit(wait->call->daemon->snapshot_worker, NULL, reply_when_removed, wait->call);
}

bool handle_delete_with_snapshots(Call *call, GError **error) {
    Album *album = call_find_album(call, error);
    if (!album)
        return false;
    if (strchr(call->request->session, '@'))
        return fail_usage(error, "snapshots are deleted together: tracedctl delete %s --snapshots",
                          album->name);
    if (call->session)
        session_delete(call->session);
    worker_submit(call->daemon->snapshot_worker, NULL, delete_snapshots,
                  g_memdup2(&(Wait){ call, album }, sizeof(Wait)));
    return true;
}

static gboolean means_the_same(const void *text, const void *rule) {
    g_auto(Rule) other = { 0 };
    return rule_parse(&other, text, NULL) && rule_equal(&other, rule);
}

static bool edit_rule(GPtrArray *texts, const char *text, bool adds, GError **error) {
    g_auto(Rule) rule = { 0 };
    if (!rule_parse(&rule, text, error))
        return false;
    bool found = false;
    for (guint position; g_ptr_array_find_with_equal_func(texts, &rule, means_the_same, &position);
         found = true)
        g_ptr_array_remove_index(texts, position);
    if (adds)
        g_ptr_array_add(texts, g_strdup(rule.text));
    return adds || found ||
           fail(error, "the session has no rule '%s'; 'tracedctl triggers NAME' lists them", text);
}

static GPtrArray *edited_rules(const Session *session, const Pb__Request *request, GError **error) {
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    if (session->spec.triggers && !request->clear_rules)
        for (guint i = 0; i < session->spec.triggers->len; i++)
            g_ptr_array_add(texts, g_strdup(session->spec.triggers->pdata[i]));
    for (size_t i = 0; i < request->n_removed_rules; i++)
        if (!edit_rule(texts, request->removed_rules[i], false, error))
            return NULL;
    for (size_t i = 0; i < request->n_added_rules; i++)
        if (!edit_rule(texts, request->added_rules[i], true, error) || !rules_check(texts, error))
            return NULL;
    return g_steal_pointer(&texts);
}

/* The options are what `status` shows, and what the next daemon starts the session from. */
static void rewrite_options(Session *session) {
    Pb__SessionStatus *status = &session->status;
    GPtrArray *options = g_ptr_array_new_null_terminated(1, NULL, true);
    for (size_t i = 0; i < status->n_options; i++)
        if (!g_str_has_prefix(status->options[i], "trigger="))
            g_ptr_array_add(options, g_strdup(status->options[i]));
    for (guint i = 0; session->spec.triggers && i < session->spec.triggers->len; i++)
        g_ptr_array_add(options, g_strconcat("trigger=", session->spec.triggers->pdata[i], NULL));
    g_strfreev(status->options);
    status->n_options = options->len;
    status->options = (char **)g_ptr_array_free(options, false);
}

static bool change_rules(Session *session, const Pb__Request *request, GError **error) {
    if (session->status.stop_reason)
        return fail(error, "session '%s' has stopped, so its rules cannot change", session->status.name);
    GPtrArray *texts = edited_rules(session, request, error);
    if (!texts)
        return false;
    g_autoptr(GPtrArray) former = g_steal_pointer(&session->spec.triggers);
    session->spec.triggers = texts;
    if (!flight_set_rules(session, error)) {
        g_ptr_array_unref(texts);
        session->spec.triggers = g_steal_pointer(&former);
        return false;
    }
    rewrite_options(session);
    state_folder_save(session);
    return true;
}

bool handle_triggers(Call *call, GError **error) {
    const Pb__Request *request = call->request;
    bool changes = request->clear_rules || request->n_added_rules + request->n_removed_rules > 0;
    if (!changes)
        return handle_status(call, error);
    if (!change_rules(call->session, request, error))
        return false;
    call_drain_and_reply_when_saved(call);
    return true;
}
