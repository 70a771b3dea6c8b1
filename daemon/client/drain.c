#include "daemon/client/drain.h"

#include "daemon/client/trim.h"
#include "daemon/lib/base/units.h"
#include "ipc/clock.h"

#define BUSY_INTERVAL_NS NS_PER_MS
#define PREPARED_INTERVAL_NS (3 * NS_PER_MS) /* a prepared thread's ring cannot grow */
#define CALM_INTERVAL_NS (10 * NS_PER_MS)
#define HOUSEKEEPING_INTERVAL_NS (100 * NS_PER_MS)
#define PARK_AFTER_NS NS_PER_S
#define SMALL_RING_LIMIT (8 * MIB)

typedef struct ClientSync {
    uint64_t pass; /* the first pass that begins after the request */
    ClientCallback *done;
    void *context;
} ClientSync;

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
    ClientSync sync = { client->schedule.n_passes_begun + 1, done, context };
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
    while (syncs->head && ((ClientSync *)syncs->head->data)->pass <= last_pass) {
        g_autofree ClientSync *sync = g_queue_pop_head(syncs);
        sync->done(client, sync->context);
    }
}

void drain_forget(Client *client) {
    g_assert(!client->scheduler->is_reading);
    unlist(client);
    answer_syncs(client, UINT64_MAX);
}

/* Returns how long the client can wait for the next round. */
static int64_t note_outcome(Client *client, int64_t now_ns) {
    const ClientSchedule *schedule = &client->schedule;
    if (!schedule->was_read)
        return 0;
    if (schedule->most_bytes > 0 || schedule->is_behind)
        note_activity(client, now_ns);
    if (schedule->is_behind)
        return schedule->was_held_back ? BUSY_INTERVAL_NS : 0;
    if (schedule->most_bytes > RING_BLOCK_SIZE || client->control->ring_limit < SMALL_RING_LIMIT)
        return BUSY_INTERVAL_NS;
    return client->control->n_prepared > 0 ? PREPARED_INTERVAL_NS : CALM_INTERVAL_NS;
}

/* The first half of a round. Returns how long the next round can wait. */
static int64_t read_listed(Scheduler *scheduler, int64_t now_ns) {
    g_assert(!scheduler->is_reading);
    scheduler->is_reading = true;
    round_read(&scheduler->rounds, scheduler->listed);
    scheduler->is_reading = false;

    int64_t wait_ns = CALM_INTERVAL_NS;
    FOR_EACH_IN(Client, client, scheduler->listed) {
        int64_t patience_ns = note_outcome(client, now_ns);
        wait_ns = MIN(wait_ns, patience_ns);
    }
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
    rounds_init(&scheduler->rounds);
    scheduler->timer = (Timer){ .callback = run_round, .context = scheduler };
}

void scheduler_clear(Scheduler *scheduler) {
    timer_disarm(&scheduler->timer);
    rounds_clear(&scheduler->rounds);
    g_ptr_array_unref(scheduler->listed);
}
