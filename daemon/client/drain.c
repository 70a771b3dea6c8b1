#include "daemon/client/drain.h"

#include "daemon/client/ring_reader.h"
#include "daemon/client/ring_threads.h"
#include "daemon/client/share.h"
#include "daemon/client/trim.h"
#include "daemon/lib/base/units.h"
#include "ipc/clock.h"

#define BUSY_INTERVAL_NS NS_PER_MS
#define PREPARED_INTERVAL_NS (3 * NS_PER_MS) /* a prepared thread's ring cannot grow */
#define CALM_INTERVAL_NS (10 * NS_PER_MS)
#define HOUSEKEEPING_INTERVAL_NS (100 * NS_PER_MS)
#define PARK_AFTER_NS NS_PER_S
#define SYNC_PATIENCE_NS (RING_DEFAULT_WAIT_MS * NS_PER_MS)
/* A turn is short, so that one client's backlog delays the others little. */
#define BLOCKS_PER_TURN 256
#define SMALL_RING_LIMIT (8 * MIB)

typedef struct Sync {
    uint64_t pass; /* the first pass that begins after the request */
    ClientCallback *done;
    void *context;
} Sync;

static void list(Client *client) {
    Scheduler *scheduler = client->scheduler;
    if (!client->schedule.is_listed) {
        client->schedule.is_listed = true;
        /* A newcomer waits behind the others. Otherwise a stream of newcomers could starve them. */
        client->schedule.has_had_turn = true;
        g_ptr_array_add(scheduler->listed, client);
    }
    timer_arm_by(&scheduler->timer, scheduler->loop, 0);
}

static void unlist(Client *client) {
    if (client->schedule.is_listed)
        g_ptr_array_remove_fast(client->scheduler->listed, client);
    client->schedule.is_listed = false;
}

static void note_activity(Client *client, int64_t now_ns) {
    client->schedule.active_at_ns = now_ns;
    if (client->schedule.polling != CLIENT_POLLED)
        control_mapping_disarm_wakeup(client->mapping);
    client->schedule.polling = CLIENT_POLLED;
}

void drain_poll(Client *client) {
    note_activity(client, monotonic_ns());
    list(client);
}

void drain_sync(Client *client, ClientCallback *done, void *context) {
    Sync sync = { client->schedule.n_passes_begun + 1, done, context };
    g_queue_push_tail(&client->schedule.syncs, g_memdup2(&sync, sizeof(sync)));
    list(client);
}

static void release_latch(G_GNUC_UNUSED Client *client, void *latch) {
    latch_release(latch);
}

void drain_sync_latch(Client *client, Latch *latch) {
    drain_sync(client, release_latch, latch_ref(latch));
}

void drain_report_fault(Client *client, Fault fault) {
    client->schedule.fault = client->schedule.fault ?: fault;
    list(client);
}

static void answer_syncs(Client *client, uint64_t last_pass) {
    GQueue *syncs = &client->schedule.syncs;
    while (syncs->head && ((Sync *)syncs->head->data)->pass <= last_pass) {
        g_autofree Sync *sync = g_queue_pop_head(syncs);
        sync->done(client, sync->context);
    }
}

void drain_forget(Client *client) {
    g_assert(!client->scheduler->is_reading);
    unlist(client);
    answer_syncs(client, UINT64_MAX);
}

static bool is_in_pass(const Client *client) {
    return client->schedule.n_passes_begun > client->schedule.n_passes_done;
}

/* A pass is one turn that lasts several slices, so its heads are loaded only once. */
static Fault begin_slice(Client *client) {
    if (is_in_pass(client)) {
        turn_resume(&client->turn);
        return NULL;
    }
    client->schedule.n_passes_begun += client->schedule.syncs.length > 0;
    turn_begin(&client->turn);
    Fault fault = rings_discover(client);
    FOR_EACH_IN(Ring, ring, client->rings)
        ring_load_head(ring);
    /* This comes after the heads, so that a subscriber sees whatever the client set before those events. */
    FOR_EACH_SUBSCRIBER(subscriber, client) {
        subscriber->ops->begin_turn(subscriber);
        fault = fault ?: subscriber->fault;
    }
    return fault;
}

static bool is_congested(const Client *client) {
    FOR_EACH_SUBSCRIBER(subscriber, client)
        if (subscriber->ops->is_congested(subscriber))
            return true;
    return false;
}

/*
 * Under --lossless a slow disk must slow the program down, instead of costing it events. That goes for a sync
 * too, as when a process exits with full rings. But a sync waits only while the output moves, because a
 * reader that never reads would otherwise keep the request from ever being answered.
 */
static bool must_hold_back(Client *client) {
    ClientSchedule *schedule = &client->schedule;
    if (!is_congested(client)) {
        schedule->congested_since_ns = 0;
        return false;
    }
    int64_t now_ns = monotonic_ns();
    schedule->congested_since_ns = schedule->congested_since_ns ?: now_ns;
    return schedule->syncs.length == 0 || now_ns - schedule->congested_since_ns < SYNC_PATIENCE_NS;
}

/* A pass reads the ring up to its head. It goes in steps, so that no step can overflow an output's queue. */
static size_t read_ring(Client *client, Ring *ring) {
    size_t total = 0, n_bytes;
    do {
        client->schedule.fault = ring_drain(ring, BLOCKS_PER_TURN, &n_bytes);
        total += n_bytes;
        if (n_bytes > 0 && must_hold_back(client))
            client->turn.is_slice_over = true;
    } while (is_in_pass(client) && ring->tail != ring->head && !client->schedule.fault &&
             !client->turn.is_slice_over);
    return total;
}

/* Returns the most bytes that any one ring gave. */
static size_t read_rings(Client *client) {
    ClientSchedule *schedule = &client->schedule;
    schedule->fault = begin_slice(client);
    size_t most = rings_read_ringless_loss(client);
    for (guint i = 0; i < client->rings->len && !schedule->fault && !client->turn.is_slice_over; i++) {
        size_t n_bytes = read_ring(client, client->rings->pdata[schedule->next_ring]);
        schedule->next_ring = (schedule->next_ring + 1) % client->rings->len;
        most = MAX(most, n_bytes);
    }
    if (!client->turn.is_slice_over)
        schedule->n_passes_done = schedule->n_passes_begun;
    return most;
}

/* Returns how long the client can wait for its next turn. */
static int64_t take_turn(Client *client, int64_t now_ns) {
    if (must_hold_back(client)) {
        note_activity(client, now_ns);
        return BUSY_INTERVAL_NS;
    }
    size_t n_bytes = read_rings(client);
    if (n_bytes > 0 || client->turn.is_slice_over)
        note_activity(client, now_ns);

    if (client->turn.is_slice_over || n_bytes > (BLOCKS_PER_TURN - 2) * RING_BLOCK_SIZE * 3 / 4)
        return 0;
    if (n_bytes > RING_BLOCK_SIZE || client->control->ring_limit < SMALL_RING_LIMIT)
        return BUSY_INTERVAL_NS;
    return client->control->n_prepared > 0 ? PREPARED_INTERVAL_NS : CALM_INTERVAL_NS;
}

/* The first half of a round. Returns how long the next round can wait. */
static int64_t read_listed(Scheduler *scheduler, int64_t now_ns) {
    g_assert(!scheduler->is_reading);
    scheduler->is_reading = true;
    int64_t wait_ns = CALM_INTERVAL_NS;
    g_autoptr(Shares) shares = shares_new(scheduler->listed);
    FOR_EACH_IN(Client, client, scheduler->listed) {
        client->schedule.was_read = !client->schedule.fault && shares_allow(shares, client);
        if (!client->schedule.was_read) {
            wait_ns = 0;
            continue;
        }
        int64_t start_ns = monotonic_ns(), patience_ns = take_turn(client, now_ns);
        shares_count_turn(shares, client, monotonic_ns() - start_ns);
        wait_ns = MIN(wait_ns, patience_ns);
    }
    scheduler->is_reading = false;
    return wait_ns;
}

static bool may_park(const Client *client, int64_t now_ns) {
    if (client->subscribers->len == 0)
        return true;
    return now_ns - client->schedule.active_at_ns > PARK_AFTER_NS && client->control->n_prepared == 0 &&
           client->scheduler->can_park;
}

static void begin_parking(Client *client) {
    client->schedule.polling = CLIENT_PARKING;
    if (client->subscribers->len == 0)
        return;
    control_mapping_arm_wakeup(client->mapping);
    /* A new epoch makes each thread's next event look at the wake-up futex. */
    client->control->epoch++;
}

static void finish_parking(Client *client, int64_t now_ns) {
    /* A thread that was prepared just now found the daemon awake, and will not look again. */
    if (client->subscribers->len > 0 && client->control->n_prepared > 0) {
        note_activity(client, now_ns);
        return;
    }
    client->schedule.polling = CLIENT_PARKED;
    FOR_EACH_SUBSCRIBER(subscriber, client)
        subscriber->ops->flush(subscriber);
    client->scheduler->housekeep(client, now_ns);
    trim_client(client);
}

/* The second half of a round, for one client. */
static void follow_up(Client *client, int64_t now_ns, bool does_housekeeping) {
    ClientSchedule *schedule = &client->schedule;
    answer_syncs(client, schedule->fault ? UINT64_MAX : schedule->n_passes_done);
    if (!client->has_ended && !schedule->fault && does_housekeeping)
        client->scheduler->housekeep(client, now_ns);
    if (!client->has_ended && schedule->fault)
        client->scheduler->drop(client);
    if (client->has_ended || !schedule->was_read)
        return;

    schedule->was_read = false;
    if (schedule->syncs.length > 0)
        list(client);
    else if (schedule->polling == CLIENT_POLLED && may_park(client, now_ns))
        begin_parking(client);
    else if (schedule->polling == CLIENT_PARKING)
        finish_parking(client, now_ns);
    if (schedule->polling == CLIENT_PARKED && schedule->syncs.length == 0 && !schedule->fault)
        unlist(client);
}

static void run_round(void *context) {
    Scheduler *scheduler = context;
    int64_t now_ns = monotonic_ns(), wait_ns = read_listed(scheduler, now_ns);
    bool does_housekeeping = now_ns >= scheduler->housekeeping_at_ns;
    /* This goes backwards, because a client that leaves the list is replaced by the last. */
    for (guint i = scheduler->listed->len; i-- > 0;) {
        Client *client = client_ref(scheduler->listed->pdata[i]);
        follow_up(client, now_ns, does_housekeeping);
        client_unref(client);
    }

    bool is_idle = scheduler->listed->len == 0;
    if (does_housekeeping || is_idle) {
        scheduler->housekeeping_at_ns = now_ns + HOUSEKEEPING_INTERVAL_NS;
        scheduler->round_ended(scheduler->context, now_ns, is_idle);
    }
    if (!is_idle)
        timer_arm_by(&scheduler->timer, scheduler->loop, now_ns + wait_ns);
}

void scheduler_init(Scheduler *scheduler) {
    scheduler->listed = g_ptr_array_new();
    scheduler->timer = (Timer){ .callback = run_round, .context = scheduler };
}

void scheduler_clear(Scheduler *scheduler) {
    timer_disarm(&scheduler->timer);
    g_ptr_array_unref(scheduler->listed);
}
