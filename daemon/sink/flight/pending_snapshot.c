#include "daemon/sink/flight/pending_snapshot.h"

#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/printable.h"
#include "daemon/lib/base/units.h"
#include "daemon/runtime/log.h"
#include "ipc/clock.h"

/*
 * These apply without --before. They give enough of the past to compare with, but not all of a busy
 * thread's past in each snapshot.
 */
#define DEFAULT_BEFORE_NS (30 * NS_PER_S)
#define DEFAULT_LEAD_BYTES (4 * MIB)
/*
 * At the snapshot limit, only snapshots over an hour old are replaced, so that a burst cannot erase recent
 * ones and later triggers still work.
 */
#define PROTECTED_NS (3600 * NS_PER_S)
#define MAX_WAIT_NS NS_PER_S

typedef struct Waiter {
    Callback *done;
    void *context;
} Waiter;

typedef struct PendingSnapshot {
    Session *session;
    PendingSnapshots *all; /* NULL once the recorder has closed */
    SnapshotSet *set;
    SnapshotWindow *window;
    Notice notice;
    bool is_triggered;
    int64_t wall_ns;
    uint64_t number; /* 0 while its window is open */
    char *path;
    Charge charge; /* for its file, until that is listed */
    FileTotals totals;
    GError *error;

    SnapshotCallback *done;
    void *context;
    GArray *waiters; /* for when it is written */
} PendingSnapshot;

int64_t keep_horizon(const SessionSpec *spec, int64_t now_ns) {
    return spec->keep.ns ? now_ns - time_clamp(spec->keep.ns) : -TIME_LIMIT_NS;
}

SnapshotWindow *snapshot_window_of_recent(Session *session, Store *store, int64_t before_ns) {
    int64_t now_ns = monotonic_ns();
    int64_t from_ns = MAX(keep_horizon(session_spec(session), now_ns), now_ns - time_clamp(before_ns));
    SnapshotWindow *window = snapshot_window_open(store, (WindowRange){ from_ns, now_ns });
    snapshot_window_close(window, session_channel(session)->tables, now_ns);
    return window;
}

static void write_snapshot(void *context) {
    PendingSnapshot *pending = context;
    if (!snapshot_window_save(pending->window, pending->is_triggered ? &pending->notice : NULL, pending->path,
                              &pending->totals, &pending->error))
        g_prefix_error(&pending->error, "a snapshot was lost: ");
}

static void log_snapshot(const SnapshotSet *set, const Snapshot *snapshot) {
    g_autofree char *reason = text_printable(snapshot->reason);
    g_autofree char *session_field = g_strconcat("TRACED_SESSION=", set->name, NULL);
    g_autofree char *uid_field = g_strdup_printf("TRACED_UID=%u", set->owner);
    g_autofree char *source_field = g_strconcat("TRACED_SNAPSHOT=", snapshot->source, NULL);
    g_autofree char *reason_field = g_strconcat("TRACED_REASON=", reason, NULL);
    bool needs_owner = set->owner != 0 && set->owner != geteuid();
    g_autofree char *owner = needs_owner ? g_strdup_printf("%u:", set->owner) : g_strdup("");
    log_entry(LOG_NOTICE, (const char *[]){ session_field, uid_field, source_field, reason_field, NULL },
              "snapshot %s (%s); to see it: tracedctl open %s%s", snapshot->source, reason, owner,
              snapshot->source);
}

static void finish_snapshot(void *context) {
    g_autofree PendingSnapshot *pending = context;
    g_autoptr(GError) error = pending->error;
    g_autofree char *number = g_strdup_printf("%" G_GUINT64_FORMAT, pending->number);
    const Snapshot *snapshot = error ? NULL : snapshot_set_find(pending->set, number, &error);
    if (pending->all)
        g_queue_remove(&pending->all->queue, pending);

    if (pending->done)
        pending->done(pending->context, snapshot, error);
    for (guint i = 0; i < pending->waiters->len; i++)
        g_array_index(pending->waiters, Waiter, i).done(g_array_index(pending->waiters, Waiter, i).context);
    g_array_unref(pending->waiters);
    g_free(pending->notice.text);
    g_free(pending->path);
    session_unref(pending->session);
}

static void list_snapshot(void *context) {
    PendingSnapshot *pending = context;
    SnapshotSet *set = pending->set;
    g_clear_pointer(&pending->window, snapshot_window_free);
    charge_refund(&pending->charge);
    if (pending->error) {
        log_peer(set->owner, 0, "session %s: %s", set->name, pending->error->message);
        channel_warn(session_channel(pending->session), "%s", pending->error->message);
    } else {
        const Snapshot *snapshot = snapshot_set_add(set, pending->number, pending->notice.text,
                                                    pending->wall_ns, pending->totals.n_bytes);
        log_snapshot(set, snapshot);

        snapshot_set_trim(set, session_spec(pending->session)->max_snapshots,
                          session_spec(pending->session)->max_snapshot_bytes);
        snapshot_set_save(set);
        channel_note_change(session_channel(pending->session));
    }
    /* Waits for the new index, and for the removal of the snapshots that were trimmed. */
    worker_after(set->runtime->snapshot_worker, finish_snapshot, pending);
}

static void submit(PendingSnapshot *pending) {
    charge_force(&pending->charge, pending->window->n_bytes + g_bytes_get_size(pending->window->tables));
    pending->number = ++pending->set->last_number;
    pending->path = snapshot_set_path(pending->set, pending->number);
    worker_submit(pending->set->runtime->snapshot_worker, write_snapshot, list_snapshot, pending);
}

static PendingSnapshot *pending_new(PendingSnapshots *all, SnapshotSet *set, SnapshotWindow *window,
                                    char *reason, int64_t ns) {
    PendingSnapshot *pending = g_new(PendingSnapshot, 1);
    *pending =
        (PendingSnapshot){ session_ref(all->session),
                           all,
                           set,
                           window,
                           PB__NOTICE__INIT,
                           .wall_ns = clock_read_ns(CLOCK_REALTIME) - (monotonic_ns() - ns),
                           .charge = charge_open(set->runtime->quotas, set->owner, RESOURCE_STORED_BYTES),
                           .waiters = g_array_new(false, false, sizeof(Waiter)) };
    pending->notice.text = reason;
    charge_force(&pending->charge, window->n_bytes);
    g_queue_push_tail(&all->queue, pending);
    return pending;
}

int64_t pending_snapshots_close(PendingSnapshots *all, int64_t ns) {
    int64_t next_ns = INT64_MAX;
    for (GList *link = all->queue.head; link; link = link->next) {
        PendingSnapshot *pending = link->data;
        if (pending->number)
            continue;
        if (pending->window->range.to_ns > ns) {
            next_ns = MIN(next_ns, pending->window->range.to_ns);
            continue;
        }
        snapshot_window_close(pending->window, session_channel(all->session)->tables, monotonic_ns());
        submit(pending);
    }
    return next_ns;
}

void pending_snapshots_detach(PendingSnapshots *all) {
    for (PendingSnapshot *pending; (pending = g_queue_pop_head(&all->queue));)
        pending->all = NULL;
}

static bool is_overloaded(const PendingSnapshots *all) {
    return all->store->n_rescued_bytes > MAX(all->store->max_cost, limits.pending_bytes);
}

void pending_snapshots_limit_memory(PendingSnapshots *all) {
    if (is_overloaded(all) && all->store->open_windows->len > 0) {
        channel_warn(session_channel(all->session),
                     "a snapshot ends early, because its --after window holds far more than --keep");
        pending_snapshots_close(all, INT64_MAX);
    }
}

static SnapshotSet *find_room(PendingSnapshots *all, GError **error) {
    Session *session = all->session;

    if (all->queue.length >= limits.pending_snapshots || is_overloaded(all)) {
        fail(
            error,
            "too many snapshots wait for the disk; try again soon, or raise the daemon's --max-pending-snapshots or --max-pending-memory");
        return NULL;
    }
    if (quotas_left(all->sets->runtime->quotas, session_owner(session), RESOURCE_STORED_BYTES) == 0) {
        fail(
            error,
            "no snapshot can be taken at the daemon's limit --max-stored; delete some sessions or snapshots");
        return NULL;
    }
    return snapshot_sets_get(all->sets, session_owner(session), session_name(session), error);
}

bool pending_snapshots_take(PendingSnapshots *all, const char *reason, int64_t before_ns,
                            SnapshotCallback *done, void *context, GError **error) {
    SnapshotSet *set = find_room(all, error);
    if (!set)
        return false;
    PendingSnapshot *pending =
        pending_new(all, set, snapshot_window_of_recent(all->session, all->store, before_ns),
                    g_utf8_make_valid(reason, -1), monotonic_ns());
    pending->done = done;
    pending->context = context;
    submit(pending);
    return true;
}

static guint count_unlisted(const PendingSnapshots *all) {
    guint n = all->queue.length;
    for (const GList *link = all->queue.head; link && !((PendingSnapshot *)link->data)->window;
         link = link->next)
        n--;
    return n;
}

/*
 * Returns whether one more snapshot would push out a recent one, supposing that those to come are as large
 * as the last.
 */
static bool is_at_cap(const PendingSnapshots *all, const SnapshotSet *set) {
    const SessionSpec *spec = session_spec(all->session);
    Snapshot *const *snapshots = (Snapshot **)set->snapshots->pdata;
    guint n_listed = set->snapshots->len, n_coming = count_unlisted(all) + 1;
    uint64_t count = n_listed + n_coming;
    uint64_t n_bytes = set->n_bytes + (n_listed ? snapshots[n_listed - 1]->n_bytes * n_coming : 0);
    for (guint i = 0; count > spec->max_snapshots || (n_bytes > spec->max_snapshot_bytes && count > 1);
         i++, count--) {
        if (i == n_listed || snapshots[i]->wall_ns > clock_read_ns(CLOCK_REALTIME) - PROTECTED_NS)
            return true;
        n_bytes -= snapshots[i]->n_bytes;
    }
    return false;
}

static SnapshotSet *admit(PendingSnapshots *all, const Trigger *trigger, int64_t ns) {
    if (trigger->fired_ns != INT64_MIN &&
        llabs(ns - trigger->fired_ns) < session_spec(all->session)->cooldown_ns)
        return NULL;
    if (ns < all->full_until_ns)
        return NULL;
    g_autoptr(GError) error = NULL;
    SnapshotSet *set = find_room(all, &error);
    if (set && !is_at_cap(all, set))
        return set;
    all->full_until_ns = ns + NS_PER_MS;
    channel_warn(session_channel(all->session), "firings were suppressed: %s",
                 error ? error->message
                       : "the snapshots of the last hour reached --max-snapshots or --max-snapshot-space");
    return NULL;
}

/* The store orders events with explicit times by when they were written, which is about now. */
static WindowRange choose_window(const PendingSnapshots *all, const Firing *firing, int64_t end_ns) {
    const SessionSpec *spec = session_spec(all->session);
    int64_t begin_ns = MIN(firing->begin_ns, end_ns) - (firing->has_explicit_time ? NS_PER_S : 0);
    bool is_default = spec->before_ns < 0;
    int64_t from_ns = time_clamp(begin_ns) - (is_default ? DEFAULT_BEFORE_NS : time_clamp(spec->before_ns));
    return (WindowRange){ MAX(from_ns, keep_horizon(spec, end_ns)), time_after(end_ns, spec->after_ns),
                          is_default ? DEFAULT_LEAD_BYTES : 0, begin_ns };
}

static void mark_cause(PendingSnapshot *pending, const Firing *firing) {
    Notice *notice = &pending->notice;
    pending->is_triggered = true;
    notice->kind = PB__NOTICE__KIND__TRIGGER;
    PB_SET(notice, begin_ns, firing->begin_ns);
    PB_SET(notice, end_ns, firing->end_ns);
    notice->has_thread = (notice->thread = firing->thread) != 0;
    notice->has_site = (notice->site = firing->site) != 0;
}

int64_t pending_snapshots_fire(PendingSnapshots *all, const Firing *firing) {
    Channel *channel = session_channel(all->session);
    Trigger *trigger = firing->trigger;
    int64_t ns = firing->has_explicit_time ? monotonic_ns() : firing->end_ns;
    SnapshotSet *set = admit(all, trigger, ns);
    if (!set) {
        trigger->n_suppressed++;
        channel->triggers.n_suppressed++;
        return INT64_MAX;
    }

    SnapshotWindow *window = snapshot_window_open(all->store, choose_window(all, firing, ns));
    PendingSnapshot *pending = pending_new(all, set, window, firing_reason(firing, channel->tables), ns);
    mark_cause(pending, firing);
    trigger->fired_ns = ns;
    trigger->n_fired++;
    channel->triggers.n_fired++;
    channel->triggers.last_wall_ns = pending->wall_ns;
    g_free(channel->triggers.last_reason);
    channel->triggers.last_reason = g_strdup(pending->notice.text);
    return window->range.to_ns;
}

bool pending_snapshots_wait(PendingSnapshots *all, Callback *done, void *context) {
    PendingSnapshot *last = NULL;
    int64_t last_ns = INT64_MIN, limit_ns = monotonic_ns() + MAX_WAIT_NS;
    for (GList *link = all->queue.head; link; link = link->next) {
        PendingSnapshot *pending = link->data;
        int64_t due_ns = pending->number ? INT64_MIN : pending->window->range.to_ns;
        if (due_ns >= last_ns && due_ns <= limit_ns) {
            last = pending;
            last_ns = due_ns;
        }
    }
    if (last)
        g_array_append_vals(last->waiters, &(Waiter){ done, context }, 1);
    return last;
}
