#include "daemon/client/drain.h"

#include "daemon/client/ring_reader.h"
#include "daemon/client/share.h"
#include "daemon/client/trim.h"
#include "daemon/lib/base/units.h"
#include "daemon/session/session.h"
#include "daemon/source/ring/subscription.h"
#include "ipc/clock.h"

#define BUSY_INTERVAL_NS NS_PER_MS
#define PREPARED_INTERVAL_NS (3 * NS_PER_MS) /* a prepared thread's ring cannot grow */
#define CALM_INTERVAL_NS (10 * NS_PER_MS)
#define TIDY_INTERVAL_NS (100 * NS_PER_MS)
#define PARK_AFTER_NS NS_PER_S
#define MAX_INSPECTION_INTERVAL_NS (16 * NS_PER_S)
/* A turn is short, so that one client's backlog delays the others little. */
#define BLOCKS_PER_TURN 256
#define SMALL_RING_LIMIT (8 * MIB)

/* Returns the most bytes that any one ring gave. */
static size_t drain_client(Client *client, size_t max_blocks, void (*give_way)(Client *client)) {
    if (client->fault || !client->identified)
        return 0;
    turn_begin(client, give_way);
    rings_discover(client);
    for (guint i = 0; i < client->members->len; i++)
        member_check_resume(client->members->pdata[i]);

    size_t most = rings_read_ringless_loss(client);
    for (guint i = 0; i < client->rings->len && !client->fault && !client->turn.is_over; i++) {
        size_t n_bytes = ring_drain(client->rings->pdata[client->next_ring], max_blocks);
        client->next_ring = (client->next_ring + 1) % client->rings->len;
        most = MAX(most, n_bytes);
    }
    return most;
}

static void give_others_a_turn(Client *client);

void drain_fully(Client *client) {
    int64_t start_ns = monotonic_ns();
    if (drain_client(client, RING_MAX_LIMIT / RING_BLOCK_SIZE, give_others_a_turn) > 0 || client->fault)
        drain_poll(client);
    /* Many short backlogs in a row hold up the others as much as a long one. */
    client->daemon->unshared_ns += monotonic_ns() - start_ns;
    if (client->daemon->unshared_ns > SHARE_NS)
        give_others_a_turn(client);
}

void drain_poll(Client *client) {
    Daemon *daemon = client->daemon;
    int64_t now_ns = monotonic_ns();
    client->active_at_ns = now_ns;
    if (!client->is_polled) {
        client->is_polled = true;
        client->has_had_turn = true; /* or a stream of newcomers could keep the others waiting */
        post_disarm_wakeup(client->post);
        g_ptr_array_add(daemon->polled, client);
    }
    if (!daemon->drain_timer.position || daemon->drain_timer.deadline_ns > now_ns)
        timer_arm(&daemon->drain_timer, daemon->loop, now_ns);
}

void drain_forget(Client *client) {
    if (client->is_polled)
        g_ptr_array_remove_fast(client->daemon->polled, client);
    client->is_polled = false;
}

void drain_on_wakeup(void *context) {
    Daemon *daemon = context;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, daemon->clients);
    for (Client *client; g_hash_table_iter_next(&iterator, NULL, (void **)&client);)
        if (post_was_woken(client->post))
            drain_poll(client);
}

static void park(Client *client) {
    if (client->members->len > 0) {
        post_arm_wakeup(client->post);
        /* Every thread's next event now checks the wake-up futex. One that was under way is read just below.
         */
        client->control->epoch++;
    }
    drain_forget(client);
    drain_fully(client);
    /* A thread that was prepared just now found the daemon awake, and will not look again. */
    if (client->members->len > 0 && client->control->n_prepared > 0)
        drain_poll(client);
    for (guint i = 0; i < client->members->len; i++)
        member_flush(client->members->pdata[i]);
    trim_client(client);
}

static bool may_park(const Client *client, int64_t now_ns) {
    if (client->members->len == 0)
        return true;
    return now_ns - client->active_at_ns > PARK_AFTER_NS && client->control->n_prepared == 0 &&
           sentinels_can_wake(client->daemon->sentinels);
}

/* Under --lossless a slow disk must slow the program down, rather than cost it events. */
static bool must_hold_back(const Client *client) {
    for (guint i = 0; i < client->members->len; i++)
        if (session_holds_back(((Member *)client->members->pdata[i])->session))
            return true;
    return false;
}

/* Returns how long the client can wait for its next turn. */
static int64_t take_turn(Client *client, int64_t now_ns) {
    bool held_back = must_hold_back(client);
    size_t n_bytes = held_back ? 0 : drain_client(client, BLOCKS_PER_TURN, NULL);
    if (n_bytes > 0 || held_back)
        client->active_at_ns = now_ns;

    if ((!held_back && client->turn.is_over) || n_bytes > (BLOCKS_PER_TURN - 2) * RING_BLOCK_SIZE * 3 / 4)
        return 0;
    if (n_bytes > RING_BLOCK_SIZE || held_back || client->control->ring_limit < SMALL_RING_LIMIT)
        return BUSY_INTERVAL_NS;
    return client->control->n_prepared > 0 ? PREPARED_INTERVAL_NS : CALM_INTERVAL_NS;
}

static int64_t take_share(Shares *shares, Client *client, int64_t now_ns) {
    int64_t start_ns = monotonic_ns(), patience_ns = take_turn(client, now_ns);
    shares_count_turn(shares, client, monotonic_ns() - start_ns);
    return patience_ns;
}

/* Reading only adds chunks and notes faults, so it is safe in the middle of any request. */
static void give_others_a_turn(Client *client) {
    Daemon *daemon = client->daemon;
    daemon->unshared_ns = 0;
    drain_on_wakeup(daemon);
    g_autoptr(Shares) shares = shares_new(daemon->polled, client);
    for (guint i = 0; i < daemon->polled->len; i++)
        if (daemon->polled->pdata[i] != client && shares_allow(shares, daemon->polled->pdata[i]))
            take_share(shares, daemon->polled->pdata[i], monotonic_ns());
}

static Client *largest_client_of(Daemon *daemon, uid_t uid) {
    Client *largest = NULL;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, daemon->clients);
    for (Client *client; g_hash_table_iter_next(&iterator, NULL, (void **)&client);)
        if (client->peer.uid == uid &&
            (!largest || client->touched_charge.amount > largest->touched_charge.amount))
            largest = client;
    return largest;
}

/* The pages exist by the time that they are counted, so the user's largest process pays for an excess. */
static void count_touched_pages(Client *client) {
    Daemon *daemon = client->daemon;
    client_count_memory(client);
    if (quotas_used(daemon->quotas, client->peer.uid, RESOURCE_TOUCHED_BYTES) <=
        daemon->settings.limits[RESOURCE_TOUCHED_BYTES])
        return;
    Client *largest = largest_client_of(daemon, client->peer.uid);
    largest->fault = "its user's rings have passed the daemon's limit --max-ring-memory";
    charge_refund(&largest->touched_charge);
    drain_poll(largest);
}

static void tidy_client(Client *client, int64_t now_ns) {
    count_touched_pages(client);
    if (client->members->len == 0 || now_ns < client->inspect_at_ns || client->is_being_inspected)
        return;
    client->inspect_interval_ns = MIN(client->inspect_interval_ns * 2, MAX_INSPECTION_INTERVAL_NS);
    client->inspect_at_ns = now_ns + client->inspect_interval_ns;
    client_inspect(client);
    trim_client(client);
}

static void drain_round(void *context) {
    Daemon *daemon = context;
    int64_t now_ns = monotonic_ns(), wait_ns = CALM_INTERVAL_NS;
    bool tidies = now_ns >= daemon->tidy_at_ns;
    g_autoptr(Shares) shares = shares_new(daemon->polled, NULL);
    daemon->unshared_ns = 0;

    /* Backwards, because a client that leaves the list is replaced by the last. */
    for (guint i = daemon->polled->len; i-- > 0;) {
        Client *client = daemon->polled->pdata[i];
        bool is_read = shares_allow(shares, client);
        int64_t patience_ns = is_read ? take_share(shares, client, now_ns) : 0;
        wait_ns = MIN(wait_ns, patience_ns);
        bool parks = is_read && may_park(client, now_ns);
        if (!client->fault && (tidies || parks))
            tidy_client(client, now_ns);
        if (client->fault)
            client_drop(client, client->fault);
        else if (parks)
            park(client);
    }

    bool is_idle = daemon->polled->len == 0;
    if (tidies || is_idle) {
        daemon->tidy_at_ns = now_ns + TIDY_INTERVAL_NS;
        for (guint i = 0; i < daemon->sessions->len; i++)
            session_tidy(daemon->sessions->pdata[i], now_ns, is_idle);
    }
    if (!is_idle)
        timer_arm(&daemon->drain_timer, daemon->loop, now_ns + wait_ns);
}

void drain_init(Daemon *daemon) {
    daemon->drain_timer = (Timer){ .callback = drain_round, .context = daemon };
}
