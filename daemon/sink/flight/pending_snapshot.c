/* A snapshot from its cause to its file: whether it may be taken, its window, and who hears of it. */
#include "daemon/control/control.h"
#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/printable.h"
#include "daemon/lib/base/units.h"
#include "daemon/manager/state_folder.h"
#include "daemon/runtime/log.h"
#include "daemon/sink/flight/flight.h"
#include "ipc/clock.h"

/* Without --before: enough of the past to compare with, but not all of a busy thread's in each snapshot. */
#define DEFAULT_BEFORE_NS (30 * NS_PER_S)
#define DEFAULT_LEAD_BYTES (4 * MIB)
/* At a cap, a firing replaces only a snapshot this old: a storm soon ends, and no cap is deaf for good. */
#define PROTECTED_NS (3600 * NS_PER_S)
#define MAX_SETTLING_NS NS_PER_S

typedef struct Errand {
    Callback *done;
    void *context;
} Errand;

typedef struct Shot {
    Session *session;
    Flight *flight; /* NULL once that has closed */
    Album *album;
    Excerpt *excerpt;
    Notice notice;
    bool is_triggered;
    int64_t wall_ns;
    uint64_t number; /* 0 while its window is open */
    char *path;
    Charge charge; /* for its file, until that is listed */
    FileTotals totals;
    GError *error;

    ShotCallback *done;
    void *context;
    GArray *errands; /* for when it is written */
} Shot;

static void write_shot(void *context) {
    Shot *shot = context;
    if (!excerpt_save(shot->excerpt, shot->is_triggered ? &shot->notice : NULL, shot->path, &shot->totals,
                      &shot->error))
        g_prefix_error(&shot->error, "a snapshot was lost: ");
}

static void log_snapshot(const Album *album, const Snapshot *snapshot) {
    g_autofree char *reason = text_printable(snapshot->reason);
    g_autofree char *session_field = g_strconcat("TRACED_SESSION=", album->name, NULL);
    g_autofree char *uid_field = g_strdup_printf("TRACED_UID=%u", album->owner);
    g_autofree char *source_field = g_strconcat("TRACED_SNAPSHOT=", snapshot->source, NULL);
    g_autofree char *reason_field = g_strconcat("TRACED_REASON=", reason, NULL);
    bool needs_owner = album->owner != 0 && album->owner != geteuid();
    g_autofree char *owner = needs_owner ? g_strdup_printf("%u:", album->owner) : g_strdup("");
    log_entry(LOG_NOTICE, (const char *[]){ session_field, uid_field, source_field, reason_field, NULL },
              "snapshot %s (%s); to see it: tracedctl open %s%s", snapshot->source, reason, owner,
              snapshot->source);
}

static void finish_shot(void *context) {
    g_autofree Shot *shot = context;
    g_autoptr(GError) error = shot->error;
    g_autofree char *number = g_strdup_printf("%" G_GUINT64_FORMAT, shot->number);
    const Snapshot *snapshot = error ? NULL : album_find(shot->album, number, &error);
    if (shot->flight)
        g_queue_remove(&shot->flight->shots, shot);

    if (shot->done)
        shot->done(shot->context, snapshot, error);
    for (guint i = 0; i < shot->errands->len; i++)
        g_array_index(shot->errands, Errand, i).done(g_array_index(shot->errands, Errand, i).context);
    g_array_unref(shot->errands);
    g_free(shot->notice.text);
    g_free(shot->path);
    session_unref(shot->session);
}

static void list_shot(void *context) {
    Shot *shot = context;
    Album *album = shot->album;
    g_clear_pointer(&shot->excerpt, excerpt_free);
    charge_refund(&shot->charge);
    if (shot->error) {
        log_peer(album->owner, 0, "session %s: %s", album->name, shot->error->message);
        session_warn(shot->session, "%s", shot->error->message);
    } else {
        const Snapshot *snapshot =
            album_add(album, shot->number, shot->notice.text, shot->wall_ns, shot->totals.n_bytes);
        log_snapshot(album, snapshot);
        announce_snapshot(album, snapshot);
        album_trim(album, shot->session->spec.max_snapshots, shot->session->spec.max_snapshot_bytes);
        album_save(album);
        state_folder_save(shot->session);
    }
    worker_submit(album->daemon->snapshot_worker, NULL, finish_shot, shot);
}

static void submit(Shot *shot) {
    charge_force(&shot->charge, shot->excerpt->n_bytes + g_bytes_get_size(shot->excerpt->tables));
    shot->number = ++shot->album->last_number;
    shot->path = album_path(shot->album, shot->number);
    worker_submit(shot->album->daemon->snapshot_worker, write_shot, list_shot, shot);
}

static Shot *shot_new(Flight *flight, Album *album, Excerpt *excerpt, char *reason, int64_t ns) {
    Shot *shot = g_new(Shot, 1);
    *shot = (Shot){ session_ref(flight->session),
                    flight,
                    album,
                    excerpt,
                    PB__NOTICE__INIT,
                    .wall_ns = clock_read_ns(CLOCK_REALTIME) - (monotonic_ns() - ns),
                    .charge = charge_open(album->daemon->quotas, album->owner, RESOURCE_STORED_BYTES),
                    .errands = g_array_new(false, false, sizeof(Errand)) };
    shot->notice.text = reason;
    charge_force(&shot->charge, excerpt->n_bytes);
    g_queue_push_tail(&flight->shots, shot);
    return shot;
}

void flight_close_shots(Flight *flight, int64_t ns) {
    for (GList *link = flight->shots.head; link; link = link->next) {
        Shot *shot = link->data;
        if (shot->number)
            continue;
        if (shot->excerpt->window.to_ns > ns) {
            flight_wake_at(flight, shot->excerpt->window.to_ns);
            continue;
        }
        excerpt_close(shot->excerpt, flight->session->tables, monotonic_ns());
        submit(shot);
    }
}

void flight_abandon_shots(Flight *flight) {
    for (Shot *shot; (shot = g_queue_pop_head(&flight->shots));)
        shot->flight = NULL;
}

static bool is_overloaded(const Flight *flight) {
    return flight->store->n_rescued_bytes > MAX(flight->store->max_cost, limits.pending_bytes);
}

void flight_relieve(Flight *flight) {
    if (is_overloaded(flight) && flight->store->excerpts->len > 0) {
        session_warn(flight->session,
                     "a snapshot ends early, because its --after window holds far more than --keep");
        flight_close_shots(flight, INT64_MAX);
    }
}

static Album *find_room(Flight *flight, GError **error) {
    Session *session = flight->session;
    Daemon *daemon = session->daemon;
    if (flight->shots.length >= limits.pending_snapshots || is_overloaded(flight)) {
        fail(
            error,
            "too many snapshots wait for the disk; try again soon, or raise the daemon's --max-pending-snapshots or --max-pending-memory");
        return NULL;
    }
    if (quotas_used(daemon->quotas, session->status.owner, RESOURCE_STORED_BYTES) >=
        daemon->settings.limits[RESOURCE_STORED_BYTES]) {
        fail(
            error,
            "no snapshot can be taken at the daemon's limit --max-stored; delete some sessions or snapshots");
        return NULL;
    }
    return albums_get(daemon, session->status.owner, session->status.name, error);
}

bool flight_snapshot(Flight *flight, const char *reason, int64_t before_ns, ShotCallback *done, void *context,
                     GError **error) {
    Album *album = find_room(flight, error);
    if (!album)
        return false;
    Shot *shot = shot_new(flight, album, flight_excerpt(flight, before_ns), g_utf8_make_valid(reason, -1),
                          monotonic_ns());
    shot->done = done;
    shot->context = context;
    submit(shot);
    return true;
}

static guint count_unlisted(const Flight *flight) {
    guint n = flight->shots.length;
    for (const GList *link = flight->shots.head; link && !((Shot *)link->data)->excerpt; link = link->next)
        n--;
    return n;
}

/* Whether one more would push out a recent snapshot, if those to come are as large as the last. */
static bool is_at_cap(const Flight *flight, const Album *album) {
    const SessionSpec *spec = &flight->session->spec;
    Snapshot *const *snapshots = (Snapshot **)album->snapshots->pdata;
    guint n_listed = album->snapshots->len, n_coming = count_unlisted(flight) + 1;
    uint64_t count = n_listed + n_coming;
    uint64_t n_bytes = album->n_bytes + (n_listed ? snapshots[n_listed - 1]->n_bytes * n_coming : 0);
    for (guint i = 0; count > spec->max_snapshots || (n_bytes > spec->max_snapshot_bytes && count > 1);
         i++, count--) {
        if (i == n_listed || snapshots[i]->wall_ns > clock_read_ns(CLOCK_REALTIME) - PROTECTED_NS)
            return true;
        n_bytes -= snapshots[i]->n_bytes;
    }
    return false;
}

static Album *admit(Flight *flight, const Trigger *trigger, int64_t ns) {
    if (trigger->fired_ns != INT64_MIN && llabs(ns - trigger->fired_ns) < flight->session->spec.cooldown_ns)
        return NULL;
    if (ns < flight->full_until_ns)
        return NULL;
    g_autoptr(GError) error = NULL;
    Album *album = find_room(flight, &error);
    if (album && !is_at_cap(flight, album))
        return album;
    flight->full_until_ns = ns + NS_PER_MS;
    session_warn(flight->session, "firings were suppressed: %s",
                 error ? error->message
                       : "the snapshots of the last hour reached --max-snapshots or --max-snapshot-space");
    return NULL;
}

/* Events with times of the program's choice lie in the store by when they were written, which is about now.
 */
static Extent choose_window(const Flight *flight, const Firing *firing, int64_t end_ns) {
    const SessionSpec *spec = &flight->session->spec;
    int64_t begin_ns = MIN(firing->begin_ns, end_ns) - (firing->has_explicit_time ? NS_PER_S : 0);
    bool is_default = spec->before_ns < 0;
    int64_t from_ns = time_clamp(begin_ns) - (is_default ? DEFAULT_BEFORE_NS : time_clamp(spec->before_ns));
    return (Extent){ MAX(from_ns, flight_horizon(flight, end_ns)), time_after(end_ns, spec->after_ns),
                     is_default ? DEFAULT_LEAD_BYTES : 0, begin_ns };
}

static void mark_cause(Shot *shot, const Firing *firing) {
    Notice *notice = &shot->notice;
    shot->is_triggered = true;
    notice->kind = PB__NOTICE__KIND__TRIGGER;
    PB_SET(notice, begin_ns, firing->begin_ns);
    PB_SET(notice, end_ns, firing->end_ns);
    notice->has_thread = (notice->thread = firing->thread) != 0;
    notice->has_site = (notice->site = firing->site) != 0;
}

void flight_on_firing(void *context, const Firing *firing) {
    Flight *flight = context;
    Pb__SessionStatus *status = &flight->session->status;
    Trigger *trigger = firing->trigger;
    int64_t ns = firing->has_explicit_time ? monotonic_ns() : firing->end_ns;
    Album *album = admit(flight, trigger, ns);
    if (!album) {
        trigger->n_suppressed++;
        PB_SET(status, n_suppressed, status->n_suppressed + 1);
        return;
    }

    Excerpt *excerpt = excerpt_open(flight->store, choose_window(flight, firing, ns));
    Shot *shot = shot_new(flight, album, excerpt, firing_reason(firing, flight->session->tables), ns);
    mark_cause(shot, firing);
    flight_wake_at(flight, excerpt->window.to_ns);
    trigger->fired_ns = ns;
    trigger->n_fired++;
    PB_SET(status, n_fired, status->n_fired + 1);
    PB_SET(status, last_trigger_wall_ns, shot->wall_ns);
    g_free(status->last_trigger);
    status->last_trigger = g_strdup(shot->notice.text);
}

void flight_settle(Session *session, Callback *done, void *context) {
    Shot *last = NULL;
    int64_t last_ns = INT64_MIN, limit_ns = monotonic_ns() + MAX_SETTLING_NS;
    for (GList *link = session->flight ? session->flight->shots.head : NULL; link; link = link->next) {
        Shot *shot = link->data;
        int64_t due_ns = shot->number ? INT64_MIN : shot->excerpt->window.to_ns;
        if (due_ns >= last_ns && due_ns <= limit_ns) {
            last = shot;
            last_ns = due_ns;
        }
    }
    if (last)
        g_array_append_vals(last->errands, &(Errand){ done, context }, 1);
    else
        worker_submit(session->daemon->snapshot_worker, NULL, done, context);
}
