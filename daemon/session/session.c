#include "daemon/session/session.h"

#include "daemon/client/drain.h"
#include "daemon/control/server.h"
#include "daemon/manager/state_folder.h"
#include "daemon/runtime/log.h"
#include "daemon/runtime/service.h"
#include "daemon/session/resume_points.h"
#include "daemon/sink/flight/flight.h"
#include "daemon/source/kernel/kernel.h"
#include "daemon/source/ring/subscription.h"
#include "ipc/clock.h"

typedef struct Waiter {
    SessionCallback *done;
    void *context;
} Waiter;

typedef struct Checkpoint {
    Session *session;
    SpoolCallback *done;
    void *context;
} Checkpoint;

Session *session_ref(Session *session) {
    return g_rc_box_acquire(session);
}

static void session_release(void *context) {
    Session *session = context;
    timer_disarm(&session->timer);
    g_free(session->status.name);
    g_strfreev(session->status.options);
    g_free(session->status.last_trigger);
    g_free(session->status.kernel_sources);
    g_free(session->status.stop_reason);
    session_spec_clear(&session->spec);
    filter_free(session->filter);
    g_array_unref(session->roots);
    tables_free(session->tables);
    bookmarks_free(session->bookmarks);
    g_hash_table_unref(session->members);
    g_hash_table_unref(session->units);
    g_hash_table_unref(session->name_bytes);
    g_ptr_array_unref(session->remarks);
    g_free(session->path);
    g_ptr_array_unref(session->followers);
    g_array_unref(session->stop_waiters);
    charge_refund(&session->session_charge);
    charge_refund(&session->stored_charge);
    charge_refund(&session->names_charge);
    session->daemon->n_busy--;
}

void session_unref(Session *session) {
    g_rc_box_release_full(session, session_release);
}

static uint64_t new_id(void) {
    return (uint64_t)g_random_int() << 32 | g_random_int() | 1;
}

static void on_timer(void *context);

Session *session_new(Daemon *daemon, Peer owner, const char *name, char *const *options, size_t n_options,
                     GError **error) {
    g_autoptr(Session) session = g_rc_box_new(Session);
    *session = (Session){
        .daemon = daemon,
        .id = new_id(),
        .status = PB__SESSION_STATUS__INIT,
        .roots = g_array_new(false, false, sizeof(ProcessKey)),
        .sees_all_users = owner.is_admin,
        .timer = { .callback = on_timer, .context = session },
        .members = g_hash_table_new(NULL, NULL),
        .units = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .name_bytes = g_hash_table_new(NULL, NULL),
        .remarks = g_ptr_array_new_with_free_func(g_free),
        .followers = g_ptr_array_new(),
        .stop_waiters = g_array_new(false, false, sizeof(Waiter)),
        .session_charge = charge_open(daemon->quotas, owner.uid, RESOURCE_SESSIONS),
        .stored_charge = charge_open(daemon->quotas, owner.uid, RESOURCE_STORED_BYTES),
        .names_charge = charge_open(daemon->quotas, owner.uid, RESOURCE_NAME_BYTES),
    };
    daemon->n_busy++;

    Pb__SessionStatus *status = &session->status;
    status->name = g_strdup(name);
    status->owner = owner.uid;
    status->options = g_new0(char *, n_options + 1);
    for (; status->n_options < n_options; status->n_options++)
        status->options[status->n_options] = g_strdup(options[status->n_options]);
    status->has_n_events = status->has_n_lost = status->has_n_bytes = status->has_failed = true;
    PB_SET(status, started_wall_ns, clock_read_ns(CLOCK_REALTIME));

    if (!session_name_check(name, error) || !session_spec_parse(&session->spec, options, n_options, error) ||
        !charge_set(&session->session_charge, 1, error))
        return NULL;
    PB_SET(status, max_bytes,
           session_keeps(session) ? keep_bytes(&session->spec.keep) : session->spec.max_bytes);
    session->started_ns = monotonic_ns() + session->spec.delay_ns;
    session->filter = filter_new(session->spec.categories, session->spec.filters, error);
    return session->filter ? g_steal_pointer(&session) : NULL;
}

Session *sessions_find(Daemon *daemon, uid_t owner, const char *name) {
    for (guint i = 0; i < daemon->sessions->len; i++) {
        Session *session = daemon->sessions->pdata[i];
        if (session->status.owner == owner && g_str_equal(session->status.name, name))
            return session;
    }
    return NULL;
}

static void log_change(const Session *session, const char *change, const char *reason) {
    g_autofree char *name_field = g_strconcat("TRACED_SESSION=", session->status.name, NULL);
    g_autofree char *uid_field = g_strdup_printf("TRACED_UID=%u", session->status.owner);
    log_entry(session->status.failed && !session->is_transient ? LOG_ERR : LOG_INFO,
              (const char *[]){ name_field, uid_field, NULL }, "session %s of user %u %s%s%s",
              session->status.name, session->status.owner, change, reason ? ": " : "", reason ?: "");
    service_note_change(session->daemon);
}

static void enter_state(Session *session, Pb__SessionStatus__State state) {
    kernel_drain(session);
    session->status.state = state;
    state_folder_save(session);
}

static void gather_members(Session *session) {
    uint64_t max_events = session->spec.max_events;
    session->n_events_left = max_events ? max_events - MIN(max_events, session->status.n_events) : UINT64_MAX;
    if (session->spec.duration_ns)
        timer_arm(&session->timer, session->daemon->loop, session->started_ns + session->spec.duration_ns);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, session->daemon->clients);
    for (Client *client; g_hash_table_iter_next(&iterator, NULL, (void **)&client);)
        if (client->identified)
            session_consider(session, client, false);
}

static void begin_recording(Session *session) {
    session->awaits_resume = session->spec.paused;
    enter_state(session, session->spec.paused ? PB__SESSION_STATUS__STATE__PAUSED
                                              : PB__SESSION_STATUS__STATE__RUNNING);
    gather_members(session);
}

static void on_timer(void *context) {
    Session *session = context;
    if (session->status.stop_reason || session->status.state != PB__SESSION_STATUS__STATE__WAITING)
        session_stop(session, "it reached --duration", NULL, NULL);
    else
        begin_recording(session);
}

void session_launch(Session *session) {
    g_ptr_array_add(session->daemon->sessions, session_ref(session));
    if (session->status.state == PB__SESSION_STATUS__STATE__STOPPED)
        return;
    log_change(session, session->bookmarks ? "carries on" : "started", NULL);

    if (session->status.state != PB__SESSION_STATUS__STATE__WAITING) {
        gather_members(session);
    } else if (session->started_ns <= monotonic_ns()) {
        begin_recording(session);
    } else {
        timer_arm(&session->timer, session->daemon->loop, session->started_ns);
        state_folder_save(session);
    }
}

void session_set_paused(Session *session, bool paused) {
    session->awaits_resume = false;
    enter_state(session, paused ? PB__SESSION_STATUS__STATE__PAUSED : PB__SESSION_STATUS__STATE__RUNNING);
    g_autoptr(GList) members = g_hash_table_get_keys(session->members);
    for (GList *link = members; link; link = link->next) {
        Member *member = link->data;
        drain_fully(member->client);
        member_set_paused(member, paused);
        client_publish(member->client);
    }
    if (session->flight) {
        session_flush(session, NULL, NULL);
        triggers_forget_periods(session->flight->triggers);
    }
}

/* The other processes of the session go on waiting, each for its own call or for `resume`. */
void session_note_resumed_by_program(Session *session) {
    if (session->status.state == PB__SESSION_STATUS__STATE__PAUSED)
        enter_state(session, PB__SESSION_STATUS__STATE__RUNNING);
}

static void dismiss_members(Session *session) {
    g_autoptr(GList) members = g_hash_table_get_keys(session->members);
    for (GList *link = members; link; link = link->next) {
        Client *client = ((Member *)link->data)->client;
        drain_fully(client);
        member_flush(link->data);
        member_free(link->data);
        client_publish(client);
    }
}

/* Processes that have only just said hello, names that have changed and deaths are all known when `then`
 * runs. */
static void catch_up(Session *session, Callback *then, void *context) {
    server_take_hellos(session->daemon->server);
    g_autoptr(GList) members = g_hash_table_get_keys(session->members);
    for (GList *link = members; link; link = link->next) {
        Client *client = ((Member *)link->data)->client;
        drain_fully(client);
        client_inspect(client);
    }
    worker_submit(session->daemon->proc_worker, NULL, then, context);
}

void session_drain(Session *session) {
    kernel_drain(session);
    g_autoptr(GList) members = g_hash_table_get_keys(session->members);
    for (GList *link = members; link; link = link->next)
        drain_fully(((Member *)link->data)->client);
}

static void finish_checkpoint(Session *session, void *context) {
    g_autofree Checkpoint *checkpoint = context;
    session_drain(session);
    session_flush(session, checkpoint->done, checkpoint->context);
    session_unref(session);
}

static void on_caught_up(void *context) {
    Session *session = ((Checkpoint *)context)->session;
    if (session->status.stop_reason)
        session_when_stopped(session, finish_checkpoint, context);
    else
        finish_checkpoint(session, context);
}

void session_checkpoint(Session *session, SpoolCallback *done, void *context) {
    catch_up(session, on_caught_up,
             g_memdup2(&(Checkpoint){ session_ref(session), done, context }, sizeof(Checkpoint)));
}

static void wake_waiters(Session *session) {
    g_autoptr(Session) held = session_ref(session);
    while (held->stop_waiters->len > 0) {
        Waiter waiter = g_array_index(held->stop_waiters, Waiter, 0);
        g_array_remove_index(held->stop_waiters, 0);
        waiter.done(held, waiter.context);
    }
}

void session_when_stopped(Session *session, SessionCallback *done, void *context) {
    g_array_append_vals(session->stop_waiters, &(Waiter){ done, context }, 1);
    if (session->status.state == PB__SESSION_STATUS__STATE__STOPPED)
        wake_waiters(session);
}

void session_forget_waiter(Session *session, void *context) {
    for (guint i = session->stop_waiters->len; i-- > 0;)
        if (g_array_index(session->stop_waiters, Waiter, i).context == context)
            g_array_remove_index(session->stop_waiters, i);
}

static void on_outputs_closed(void *context, uint64_t size, const GError *error) {
    g_autoptr(Session) session = context;
    if (error) {
        g_free(session->status.stop_reason);
        session->status.stop_reason = g_strdup(error->message);
        session->status.failed = true;
    }
    session->status.n_bytes = size;
    if (session->is_deleted)
        return;
    charge_force(&session->stored_charge, session->path ? size : 0);
    enter_state(session, PB__SESSION_STATUS__STATE__STOPPED);
    log_change(session, "stopped", session->status.stop_reason);
    wake_waiters(session);
}

static void finish_stop(void *context) {
    g_autoptr(Session) session = context;
    if (!session->tables)
        return;
    kernel_close(session);
    dismiss_members(session);
    session_close_outputs(session_ref(session), on_outputs_closed);
}

void session_stop(Session *session, const char *reason, SessionCallback *done, void *context) {
    if (!session->is_stopping && session->status.state != PB__SESSION_STATUS__STATE__STOPPED) {
        session->is_stopping = true;
        session->status.stop_reason = session->status.stop_reason ?: g_strdup(reason);
        timer_disarm(&session->timer);
        catch_up(session, finish_stop, session_ref(session));
    }
    if (done)
        session_when_stopped(session, done, context);
}

void session_stop_soon(Session *session, const char *reason, bool failed) {
    session->n_events_left = 0;
    if (session->status.stop_reason)
        return;
    session->status.stop_reason = g_strdup(reason);
    session->status.failed = failed;
    if (session->tables)
        tables_put_meta(session->tables, META_STOPPED_EARLY, reason);
    timer_arm(&session->timer, session->daemon->loop, 0);
}

bool session_clear(Session *session, GError **error) {
    if (!session->path)
        return fail(error, "session '%s' belongs to a running tracedctl, and cannot be cleared",
                    session->status.name);
    bool is_stopped = session->status.state == PB__SESSION_STATUS__STATE__STOPPED;
    if (session->status.stop_reason && !is_stopped)
        return fail(error, "session '%s' is stopping; try again", session->status.name);

    kernel_forget_rows(session);
    dismiss_members(session);
    session_close_outputs(session, NULL);
    session->id = new_id();
    session->status.n_events = session->status.n_lost = session->status.n_bytes =
        session->status.n_processes = session->status.n_overwritten = 0;
    charge_refund(&session->stored_charge);
    g_hash_table_remove_all(session->units);
    g_hash_table_remove_all(session->name_bytes);
    g_ptr_array_set_size(session->remarks, 0);
    session_reset_tables(session);
    if (!session_open_output(session, (SpoolTarget){ .path = session->path }, error)) {
        session_stop_soon(session, (*error)->message, true);
        return false;
    }

    if (is_stopped) {
        session->status.state = PB__SESSION_STATUS__STATE__PAUSED;
        session->is_stopping = true;
        session_close_outputs(session_ref(session), on_outputs_closed);
    } else if (session->status.state != PB__SESSION_STATUS__STATE__WAITING) {
        gather_members(session);
        state_folder_save(session);
    }
    return true;
}

static void unlist(Session *session) {
    timer_disarm(&session->timer);
    session->is_deleted = session->is_stopping = true;
    session->status.state = PB__SESSION_STATUS__STATE__STOPPED;
    g_ptr_array_remove(session->daemon->sessions, session);
    wake_waiters(session);
    session_unref(session);
}

void session_delete(Session *session) {
    if (session->is_deleted)
        return;
    kernel_close(session);
    dismiss_members(session);
    session_close_outputs(session, NULL);
    state_folder_remove(session);
    charge_refund(&session->session_charge);
    charge_refund(&session->stored_charge);
    log_change(session, "deleted", NULL);
    unlist(session);
}

void session_leave_behind(Session *session) {
    kernel_close(session);
    if (session->tables) {
        state_folder_save(session);
        session_close_outputs(session_ref(session), on_outputs_closed);
    }
    unlist(session);
}
