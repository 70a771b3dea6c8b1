/* Where a session's tables and chunks go: to its file, and to any followers. */
#include <unistd.h>

#include "daemon/lib/base/units.h"
#include "daemon/runtime/closer.h"
#include "daemon/session/resume_points.h"
#include "daemon/session/session.h"
#include "daemon/sink/flight/flight.h"
#include "daemon/sink/tick_log.h"
#include "daemon/source/kernel/kernel.h"
#include "daemon/source/ring/subscription.h"
#include "ipc/clock.h"

/* What is drained reaches the file within a second, even if the daemon is killed. */
#define FLUSH_INTERVAL_NS (400 * NS_PER_MS)
#define CHUNK_OVERHEAD 64 /* its frame and its entry in the index */
#define MAX_REMARKS 16
#define CLOCK_STEP_NS (100 * NS_PER_US)

typedef struct Follower {
    Session *session;
    Spool *spool;
    Charge charge;
} Follower;

/* A pairing is stored only when the clocks have moved against each other: by a step, a slew or a suspend. */
static void note_clocks(Session *session) {
    Pb__ClockPairing now = PB__CLOCK_PAIRING__INIT;
    now.monotonic_ns = monotonic_ns();
    now.boot_ns = clock_read_ns(CLOCK_BOOTTIME);
    now.wall_ns = clock_read_ns(CLOCK_REALTIME);

    const GPtrArray *clocks = tables_clocks(session->tables);
    const Pb__ClockPairing *last = clocks->len ? clocks->pdata[clocks->len - 1] : NULL;
    if (!last || llabs(now.wall_ns - now.monotonic_ns - (last->wall_ns - last->monotonic_ns)) > CLOCK_STEP_NS)
        tables_add_clock(session->tables, &now);
}

void session_reset_tables(Session *session) {
    g_clear_pointer(&session->tick_log, tick_log_free);
    tables_free(session->tables);
    session->tables = tables_new();

    Pb__About about = PB__ABOUT__INIT;
    about.session = session->status.name;
    about.host = (char *)g_get_host_name();
    about.producer = "traced " TRACED_VERSION;
    PB_SET(&about, begin_ns, MAX(session->started_ns, monotonic_ns()));
    PB_SET(&about, scope_cost_ns, session->daemon->timebase.scope_cost_ns);
    PB_SET(&about, clock_quantum_ns, session->daemon->timebase.quantum_ns);
    tables_put_about(session->tables, &about);
    note_clocks(session);

    for (guint i = 0; session->spec.meta && i < session->spec.meta->len; i++) {
        g_auto(GStrv) pair = g_strsplit(session->spec.meta->pdata[i], "=", 2);
        tables_put_meta(session->tables, pair[0], pair[1]);
    }
}

static void on_write_failure(void *context, G_GNUC_UNUSED uint64_t size, const GError *error) {
    session_stop_soon(context, error->message, true);
}

bool session_open_output(Session *session, SpoolTarget target, GError **error) {
    bool opened = !session->tables || flight_open(session, error);
    if (!opened && !target.path)
        close_later(target.fd);
    if (opened && session_keeps(session))
        session->flight->output_fd = target.path ? -1 : target.fd;
    if (!opened || session_keeps(session))
        return opened;
    session->spool = spool_new(session->daemon->loop, target, on_write_failure, session, error);
    if (!session->spool && session->flight)
        flight_close(session, NULL);
    return session->spool;
}

static void pass_on_tables(Session *session) {
    g_autoptr(GBytes) changes = tables_pack_changes(session->tables);
    if (!changes)
        return;
    session->status.n_bytes += g_bytes_get_size(changes);
    if (session->spool)
        spool_add_tables(session->spool, changes);
    if (session->flight)
        flight_add_tables(session->flight, changes);
    for (guint i = 0; i < session->followers->len; i++)
        spool_add_tables(((Follower *)session->followers->pdata[i])->spool, changes);
}

static void on_spool_closed(void *daemon, G_GNUC_UNUSED uint64_t size, G_GNUC_UNUSED const GError *error) {
    ((Daemon *)daemon)->n_busy--;
}

static void on_follower_closed(void *context, G_GNUC_UNUSED uint64_t size,
                               G_GNUC_UNUSED const GError *error) {
    g_autofree Follower *follower = context;
    g_queue_remove(&follower->session->daemon->closing_followers, follower);
    charge_refund(&follower->charge);
    session_unref(follower->session);
}

static void close_follower(Follower *follower, GBytes *last_tables) {
    g_ptr_array_remove_fast(follower->session->followers, follower);
    g_queue_push_tail(&follower->session->daemon->closing_followers, follower);
    spool_close(follower->spool, last_tables, on_follower_closed, follower);
}

void sessions_abandon_followers(Daemon *daemon) {
    for (GList *link = daemon->closing_followers.head; link; link = link->next)
        spool_abandon(((Follower *)link->data)->spool);
}

static void on_follower_gone(void *follower, G_GNUC_UNUSED uint64_t size, G_GNUC_UNUSED const GError *error) {
    close_follower(follower, NULL);
}

bool session_add_follower(Session *session, uid_t uid, int fd, GError **error) {
    g_autofree Follower *follower = g_new(Follower, 1);
    follower->charge = charge_open(session->daemon->quotas, uid, RESOURCE_EXPORTS);
    if (!charge_set(&follower->charge, 1, error)) {
        close_passed(uid, fd);
        return false;
    }
    follower->spool =
        spool_new(session->daemon->loop, (SpoolTarget){ .fd = fd, .is_follower = true, .sender = uid },
                  on_follower_gone, follower, error);
    if (!follower->spool) {
        charge_refund(&follower->charge);
        return false;
    }

    session_flush(session, NULL, NULL);
    g_autoptr(GBytes) tables = tables_pack(session->tables);
    spool_add_tables(follower->spool, tables);
    follower->session = session_ref(session);
    g_ptr_array_add(session->followers, g_steal_pointer(&follower));
    return true;
}

void session_close_outputs(Session *session, SpoolCallback *done) {
    g_autoptr(GBytes) tables = NULL;
    if (done) {
        Pb__About about = PB__ABOUT__INIT;
        PB_SET(&about, end_ns, monotonic_ns());
        tables_put_about(session->tables, &about);
        note_clocks(session);
        pass_on_tables(session);
        tables = tables_pack(session->tables);
    }
    bool flight_finishes = session->flight && session_keeps(session);
    if (session->flight)
        flight_close(session, flight_finishes ? done : NULL);
    while (session->followers->len > 0)
        close_follower(session->followers->pdata[0], session->daemon->stopping ? NULL : tables);
    g_clear_pointer(&session->tick_log, tick_log_free);
    g_clear_pointer(&session->tables, tables_free);
    g_clear_pointer(&session->bookmarks, bookmarks_free);
    charge_refund(&session->names_charge);

    Spool *spool = g_steal_pointer(&session->spool);
    session->daemon->n_busy += spool && !done;
    if (spool)
        spool_close(spool, tables, done ?: on_spool_closed, done ? (void *)session : session->daemon);
    else if (done && !flight_finishes)
        done(session, 0, NULL);
}

static void count_bytes(Session *session, size_t size) {
    session->status.n_bytes += size;
    g_autoptr(GError) error = NULL;
    if (session->path && !charge_set(&session->stored_charge, session->status.n_bytes, &error))
        session_stop_soon(session, error->message, true);
    /* With a chunk to spare, for the one that is open. */
    if (session->spec.max_bytes && session->status.n_bytes + size >= session->spec.max_bytes)
        session_stop_soon(session, "it reached --stop-at-size", false);
}

void session_add_chunk(Session *session, Chunk *chunk) {
    pass_on_tables(session);
    for (guint i = 0; i < session->followers->len; i++)
        spool_add_chunk(((Follower *)session->followers->pdata[i])->spool,
                        g_memdup2(chunk, sizeof(Chunk) + chunk->size));

    uint64_t n_events = chunk->info.n_events;
    size_t size = chunk->size + CHUNK_OVERHEAD;
    session->status.n_lost += chunk->info.n_lost;
    if (session->flight)
        flight_add_chunk(session->flight, chunk);
    if (session->spec.log_ticks && !session->tick_log)
        session->tick_log = tick_log_new(session);
    watchers_add_chunk(session, chunk);
    if (!session->spool) {
        session->status.n_events += session_keeps(session) ? 0 : n_events;
        g_free(chunk);
    } else if (spool_add_chunk(session->spool, chunk)) {
        session->status.n_events += n_events;
        count_bytes(session, size);
    } else {
        session->status.n_lost += n_events;
        session_warn(
            session,
            "events were lost because writing fell behind; try --lossless, or raise the daemon's --max-write-queue");
    }
}

void session_end_thread(Session *session, uint32_t thread) {
    watchers_end_thread(session, thread);
    if (session->flight)
        flight_end_thread(session->flight, thread);
}

void session_count_names(Session *session) {
    g_autoptr(GError) error = NULL;
    if (!charge_set(&session->names_charge, tables_size(session->tables), &error))
        session_stop_soon(session, error->message, true);
}

static size_t name_bytes_of(const Session *session, uid_t uid) {
    return GPOINTER_TO_SIZE(g_hash_table_lookup(session->name_bytes, GUINT_TO_POINTER(uid)));
}

bool session_has_room_for_names_of(const Session *session, uid_t uid) {
    /* With --keep, rows that a user once added may be gone. */
    size_t size = MIN(name_bytes_of(session, uid), tables_size(session->tables));
    return uid == session->status.owner || size <= session->daemon->settings.limits[RESOURCE_NAME_BYTES] / 4;
}

void session_count_names_of(Session *session, Client *client) {
    uid_t uid = client->peer.uid;
    size_t size = tables_size(session->tables), growth = size - MIN(size, session->names_charge.amount);
    g_hash_table_insert(session->name_bytes, GUINT_TO_POINTER(uid),
                        GSIZE_TO_POINTER(name_bytes_of(session, uid) + growth));
    if (!session_has_room_for_names_of(session, uid))
        client->fault = "its user has had its share of --max-name-memory in another user's session";
    session_count_names(session);
}

void session_flush(Session *session, SpoolCallback *done, void *context) {
    int64_t now_ns = monotonic_ns();
    if (session->tables) {
        GHashTableIter iterator;
        g_hash_table_iter_init(&iterator, session->members);
        for (Member *member; g_hash_table_iter_next(&iterator, (void **)&member, NULL);)
            member_flush(member);
        kernel_flush(session);
        note_clocks(session);
        pass_on_tables(session);
    }
    if (session->flight)
        flight_note_flush(session->flight, now_ns, done != NULL);
    else
        watchers_advance(session, now_ns - WATERMARK_LAG_NS);
    session->flush_at_ns = now_ns + FLUSH_INTERVAL_NS;
    for (guint i = 0; i < session->followers->len; i++)
        spool_flush(((Follower *)session->followers->pdata[i])->spool, now_ns, NULL, NULL);

    if (session->spool)
        spool_flush(session->spool, now_ns, done, context);
    else if (done)
        done(context,
             session->status.state == PB__SESSION_STATUS__STATE__STOPPED ? session->status.n_bytes : 0, NULL);
}

void session_flush_soon(Session *session) {
    Timer *timer = &session->daemon->drain_timer;
    if (!timer->position)
        timer_arm(timer, session->daemon->loop, 0);
}

void session_tidy(Session *session, int64_t now_ns, bool daemon_is_idle) {
    if (session->tables && (daemon_is_idle || now_ns >= session->flush_at_ns || session->followers->len > 0 ||
                            session->watchers.length > 0))
        session_flush(session, NULL, NULL);
}

bool session_holds_back(const Session *session) {
    if (!session->spec.lossless)
        return false;
    for (guint i = 0; !session->spool && i < session->followers->len; i++)
        if (spool_is_congested(((Follower *)session->followers->pdata[i])->spool))
            return true;
    return session->spool && spool_is_congested(session->spool);
}

void session_warn(Session *session, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    if (session->remarks->len == MAX_REMARKS ||
        g_ptr_array_find_with_equal_func(session->remarks, text, g_str_equal, NULL))
        return;

    Notice notice = PB__NOTICE__INIT;
    notice.kind = PB__NOTICE__KIND__WARNING;
    notice.text = text;
    if (session->tables)
        tables_add_notice(session->tables, &notice);
    g_ptr_array_add(session->remarks, g_steal_pointer(&text));
}
