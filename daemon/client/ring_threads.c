#include "daemon/client/ring_threads.h"

/* The reader's fields in the header are zero for a new ring. Otherwise an earlier daemon wrote them. */
static Ring *ring_new(Client *client, uint64_t position) {
    Ring *ring = g_new(Ring, 1);
    *ring = (Ring){ .client = client, .position = position, .states = g_ptr_array_new() };
    RingHeader *header = ring_header(ring);
    ring->tail = header->tail;
    ring->serial = header->serial_seen;
    ring->tid = ring->host_tid = header->tid_seen;
    ring->cursor.time = header->time_seen;
    ring->cursor.timebase = client->hello.uses_counter ? &client->runtime->timebase : NULL;
    ring->cursor.offset_ns = client->clock_offset_ns;
    ring->n_lost = header->n_lost_seen;
    ring->n_interrupted = header->n_interrupted_seen;
    header->trimming = 0;
    return ring;
}

static void resume_subscribers(Ring *ring) {
    FOR_EACH_SUBSCRIBER(subscriber, ring->client) {
        RingState *state = subscriber->ops->resume(subscriber, ring);
        if (state)
            g_ptr_array_add(ring->states, state);
    }
}

Fault rings_discover(Client *client) {
    /* This acquire pairs with the release by which the client publishes a new ring. */
    uint32_t newest = atomic_load_explicit(&client->control->last_ring, memory_order_acquire);
    /* Rings are allocated at increasing offsets and linked newest first. A link that does not decrease is
     * corrupt. */
    for (uint32_t unit = newest, above = UINT32_MAX; unit != client->last_ring;) {
        const RingHeader *header = arena_view_at(&client->arena, unit * ARENA_UNIT, ARENA_UNIT);
        if (unit >= above || unit < client->last_ring || !header || header->magic != RING_MAGIC)
            return "its list of rings is malformed";
        if (client->rings->len == ARENA_MAX_RINGS ||
            !charge_set(&client->ring_charge, client->rings->len + 1, NULL))
            return "its user has reached the daemon's limit --max-rings";
        above = unit;
        unit = __atomic_load_n(&header->previous_ring, __ATOMIC_RELAXED);

        Ring *ring = ring_new(client, above * ARENA_UNIT);
        g_ptr_array_add(client->rings, ring);
        if (ring->serial)
            resume_subscribers(ring);
    }
    client->last_ring = newest;
    return NULL;
}

static void report_change(Ring *ring) {
    FOR_EACH_STATE(state, ring)
        state->subscriber->ops->thread_changed(state);
}

/* A process goes by the name of its first thread. */
static void rename_process(Client *client, const char *name) {
    if (!*name || g_str_equal(client->name, name))
        return;
    g_strlcpy(client->name, name, sizeof(client->name));
    FOR_EACH_SUBSCRIBER(subscriber, client)
        subscriber->ops->process_changed(subscriber);
}

void ring_set_name(Ring *ring, const void *name) {
    MAIN_LOCK_GUARD;
    char terminated[THREAD_NAME_SIZE] = "";
    memcpy(terminated, name, sizeof(terminated) - 1);
    if (ring->has_given_name || g_str_equal(ring->name, terminated))
        return;
    g_strlcpy(ring->name, terminated, sizeof(ring->name));
    report_change(ring);
    if (ring->tid == ring->client->hello.pid)
        rename_process(ring->client, ring->name);
}

void ring_set_given_name(Ring *ring, const char *name) {
    MAIN_LOCK_GUARD;
    ring->has_given_name = true;
    if (strncmp(ring->name, name, sizeof(ring->name) - 1) == 0)
        return;
    g_strlcpy(ring->name, name, sizeof(ring->name));
    report_change(ring);
}

void ring_check_thread(Ring *ring) {
    const RingHeader *header = ring_header(ring);
    uint64_t name[] = { header->name[0], header->name[1] };
    bool exited = header->exited, is_handed_over = header->serial != ring->serial;
    /* A thread that has taken the ring over may never write to it, so its SYNC cannot be waited for. */
    if (is_handed_over)
        exited = ring->serial != 0;

    if (!is_handed_over && memcmp(name, ring->header_name, sizeof(name)) != 0) {
        memcpy(ring->header_name, name, sizeof(name));
        ring_set_name(ring, name);
    }
    /* Readers close the open spans of a thread that has exited, so its last events must come first. */
    if (exited && !ring->exited && ring->tail == header->head) {
        ring->exited = true;
        report_change(ring);
    }
}

void rings_apply_task_names(Client *client, const GArray *tasks) {
    g_autoptr(GHashTable) by_inner_tid = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < tasks->len; i++) {
        TaskName *task = &g_array_index(tasks, TaskName, i);
        g_hash_table_insert(by_inner_tid, GUINT_TO_POINTER(task->inner_tid), task);
        if (task->tid == (uint32_t)client->peer.pid)
            rename_process(client, task->name);
    }

    FOR_EACH_IN(Ring, ring, client->rings) {
        const TaskName *task = g_hash_table_lookup(by_inner_tid, GUINT_TO_POINTER(ring->tid));
        ring_check_thread(ring);
        if (!task || ring->exited)
            continue;
        ring_set_name(ring, task->name);
        if (ring->host_tid != task->tid) {
            ring->host_tid = task->tid;
            report_change(ring);
        }
    }
}
