#include "daemon/sink/flight/flight.h"

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/units.h"
#include "daemon/manager/state_folder.h"
#include "daemon/runtime/log.h"
#include "daemon/runtime/service.h"
#include "ipc/clock.h"

static void on_timer(void *context) {
    Flight *flight = context;
    Session *session = flight->session;
    int64_t now_ns = monotonic_ns();
    session_drain(session);
    session_flush(session, NULL, NULL);
    int64_t stuck_at_ns = triggers_find_stuck(flight->triggers, now_ns - WATERMARK_LAG_NS);
    flight_close_shots(flight, now_ns);
    flight_wake_at(flight, time_after(time_clamp(stuck_at_ns), WATERMARK_LAG_NS));
}

void flight_wake_at(Flight *flight, int64_t ns) {
    if (ns < TIME_LIMIT_NS && (!flight->timer.position || ns < flight->timer.deadline_ns))
        timer_arm(&flight->timer, flight->session->daemon->loop, ns);
}

static void take_rules(Flight *flight) {
    g_autoptr(GHashTable) counters = store_counters_before(flight->store, NULL);
    triggers_set(flight->triggers, flight->session->spec.triggers, counters);
    flight_wake_at(flight, monotonic_ns());
}

static void flight_new(Session *session, Store *store, Charge charge) {
    Flight *flight = session->flight = g_new(Flight, 1);
    *flight = (Flight){
        .session = session,
        .store = store,
        .charge = charge,
        .triggers = triggers_new(session, flight_on_firing, flight),
        .output_fd = -1,
        .timer = { .callback = on_timer, .context = flight },
    };
    store->undertaker = session->daemon->chore_worker;
    take_rules(flight);
}

bool flight_open_with(Session *session, Store *adopted, GError **error) {
    uint64_t max_bytes = keep_bytes(&session->spec.keep);
    Charge charge = charge_open(session->daemon->quotas, session->status.owner, RESOURCE_KEPT_BYTES);
    if (adopted)
        charge_force(&charge, max_bytes);
    Store *store = adopted ?: charge_set(&charge, max_bytes, error) ? store_new(max_bytes, error) : NULL;
    if (!store) {
        charge_refund(&charge);
        return false;
    }
    flight_new(session, store, charge);
    if (flight_outlives_daemon(session))
        service_keep_memory(session, blocks_fd(store->blocks));
    return true;
}

bool flight_open(Session *session, GError **error) {
    return session->flight || !(session_keeps(session) || session->spec.triggers) ||
           flight_open_with(session, NULL, error);
}

bool flight_set_rules(Session *session, GError **error) {
    session_drain(session);
    session_flush(session, NULL, NULL);
    if (!session->flight)
        return flight_open(session, error);
    watchers_advance(session, monotonic_ns());
    take_rules(session->flight);
    return true;
}

void flight_list_warnings(const Flight *flight, GPtrArray *warnings) {
    const GPtrArray *triggers = triggers_list(flight->triggers);
    for (guint i = 0; i < triggers->len; i++) {
        char *warning = rule_warning(&((Trigger *)triggers->pdata[i])->rule, flight->session->tables);
        if (warning)
            g_ptr_array_add(warnings, warning);
    }
}

int64_t flight_horizon(const Flight *flight, int64_t now_ns) {
    int64_t keep_ns = flight->session->spec.keep.ns;
    return keep_ns ? now_ns - time_clamp(keep_ns) : -TIME_LIMIT_NS;
}

Excerpt *flight_excerpt(Flight *flight, int64_t before_ns) {
    int64_t now_ns = monotonic_ns();
    Extent window = { MAX(flight_horizon(flight, now_ns), now_ns - time_clamp(before_ns)), now_ns };
    Excerpt *excerpt = excerpt_open(flight->store, window);
    excerpt_close(excerpt, flight->session->tables, now_ns);
    return excerpt;
}

void flight_add_tables(Flight *flight, GBytes *changes) {
    if (flight_outlives_daemon(flight->session))
        store_add_tables(flight->store, flight->session->tables, changes);
}

static void count_contents(Flight *flight) {
    Store *store = flight->store;
    Pb__SessionStatus *status = &flight->session->status;
    if (!session_keeps(flight->session))
        return;
    status->n_events = store->n_events;
    status->n_bytes = store->cost;
    PB_SET(status, n_overwritten, status->n_overwritten + store->n_evicted_events);
    store->n_evicted_events = 0;
}

static void count_memory(Flight *flight) {
    g_autoptr(GError) error = NULL;
    if (!charge_set(&flight->charge, store_size(flight->store), &error))
        session_stop_soon(flight->session, error->message, true);
}

void flight_add_chunk(Flight *flight, const Chunk *chunk) {
    store_add_chunk(flight->store, flight->session->tables, chunk);
    flight_relieve(flight);
    count_memory(flight);
    count_contents(flight);
}

void flight_note_flush(Flight *flight, int64_t ns, bool is_exact) {
    if (watchers_advance(flight->session, is_exact ? ns : ns - WATERMARK_LAG_NS))
        flight_wake_at(flight, ns + 2 * WATERMARK_LAG_NS);
    /* Only after a full drain is an open span known to be open, so this just finds when to look. */
    int64_t stuck_at_ns = triggers_find_stuck(flight->triggers, INT64_MIN);
    flight_wake_at(flight, time_after(time_clamp(stuck_at_ns), WATERMARK_LAG_NS));
    flight_sweep(flight, ns);
    count_memory(flight);
    count_contents(flight);
}

void flight_end_thread(Flight *flight, uint32_t thread) {
    store_end_thread(flight->store, thread, monotonic_ns());
    triggers_forget_thread(flight->triggers, thread);
}

/* The last act of a recorder with --keep: its contents become a file, or an image for the next daemon. */
typedef struct Landing {
    Session *session;
    Store *store;
    Excerpt *excerpt; /* NULL if no file is to be written */
    char *path, *image_path;
    int fd;
    SpoolCallback *done;
    FileTotals totals;
    GError *error;
    Charge charge; /* the recorder's, while its store waits for the disk */
} Landing;

static void run_landing(void *context) {
    Landing *landing = context;
    if (landing->image_path)
        blocks_save(landing->store->blocks, landing->image_path, &landing->error);
    else if (landing->excerpt && landing->fd >= 0)
        excerpt_write_to(landing->excerpt, NULL, landing->fd, false, &landing->totals, &landing->error);
    else if (landing->excerpt)
        excerpt_save(landing->excerpt, NULL, landing->path, &landing->totals, &landing->error);
    if (landing->fd >= 0)
        close(landing->fd);
}

static void finish_landing(void *context) {
    g_autofree Landing *landing = context;
    Session *session = landing->session;
    if (landing->excerpt) {
        session->status.n_overwritten +=
            session->status.n_events - MIN(session->status.n_events, landing->totals.n_events);
        session->status.n_events = landing->totals.n_events;
    }
    if (landing->image_path && landing->error)
        log_line(LOG_ERR, "session %s may lose what it holds: %s", session->status.name,
                 landing->error->message);
    if (landing->done && flight_outlives_daemon(session) && !landing->image_path)
        service_forget_memory(session);
    if (landing->done)
        landing->done(session, landing->totals.n_bytes, landing->error);
    /* It was deleted while its file was being written. */
    if (session->is_deleted && !session->daemon->stopping && landing->excerpt && landing->path)
        state_folder_remove(session);

    excerpt_free(landing->excerpt);
    store_unref(landing->store);
    charge_refund(&landing->charge);
    g_clear_error(&landing->error);
    g_free(landing->path);
    g_free(landing->image_path);
    session_unref(session);
}

static void land(Flight *flight, SpoolCallback *done) {
    Session *session = flight->session;
    Landing *landing = g_new(Landing, 1);
    *landing = (Landing){ session_ref(session), flight->store, .path = g_strdup(session->path),
                          .fd = flight->output_fd, .done = done };
    if (done && session->daemon->stopping && flight_outlives_daemon(session) && !session->status.stop_reason)
        landing->image_path = flight_image_path(session);
    else if (session_keeps(session) && (landing->fd >= 0 || (done && landing->path)))
        landing->excerpt = flight_excerpt(flight, INT64_MAX);
    else if (flight_outlives_daemon(session))
        service_forget_memory(session);
    if (landing->excerpt) {
        landing->charge = flight->charge;
        flight->charge.amount = 0;
    }
    worker_submit(session->daemon->snapshot_worker, run_landing, finish_landing, landing);
}

void flight_close(Session *session, SpoolCallback *done) {
    g_autofree Flight *flight = session->flight;
    watchers_advance(session, INT64_MAX);
    flight_close_shots(flight, INT64_MAX);
    land(flight, done);
    flight_abandon_shots(flight);

    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    flight_list_warnings(flight, warnings);
    for (guint i = 0; i < warnings->len; i++)
        session_warn(session, "%s", (char *)warnings->pdata[i]);
    triggers_free(flight->triggers);
    timer_disarm(&flight->timer);
    charge_refund(&flight->charge);
    session->flight = NULL;
}
