#include "daemon/sink/flight/process_past.h"

#define SITE_OVERHEAD 256
#define INDEX_OVERHEAD 96 /* of an entry in a hash table or tree, with the heap's own share */

size_t site_memory(const Tables *tables, uint32_t id) {
    const Site *site = tables_site(tables, id);
    return SITE_OVERHEAD + strlen(site->name) + strlen(site->category) + strlen(site->file) +
           strlen(site->detail);
}

ProcessPast past_init(const PastContext *context, uint32_t process) {
    return (ProcessPast){ context, { process, false, INT64_MIN, INT64_MIN } };
}

static void release(const ProcessPast *past, ItemId item) {
    if (item && past->context->blocks)
        blocks_release(past->context->blocks, item);
}

/* Makes or updates the copy of a small struct. */
static void save_struct(const ProcessPast *past, ItemId *item, ItemKind kind, const void *data, size_t size) {
    Blocks *blocks = past->context->blocks;
    if (blocks && *item)
        memcpy(blocks_peek(blocks, *item), data, size);
    else if (blocks)
        *item = blocks_put(blocks, kind, data, size, NULL, 0);
}

static void save_loss(ProcessPast *past) {
    save_struct(past, &past->loss_item, ITEM_LOSS, &past->loss, sizeof(past->loss));
}

void past_set_loss(ProcessPast *past, const PastLoss *loss, ItemId item) {
    release(past, past->loss_item);
    past->loss = *loss;
    past->loss_item = item;
}

static PastCounter *counter_new(ProcessPast *past, const CounterState *state, ItemId item) {
    PastCounter *counter = g_new(PastCounter, 1);
    size_t size =
        sizeof(*counter) + INDEX_OVERHEAD + BLOCK_SIZE + site_memory(past->context->tables, state->site);
    *counter = (PastCounter){ *state, item, size, { counter } };
    g_hash_table_insert(past->counters_by_site, GUINT_TO_POINTER(state->site), counter);
    past->counter_bytes += size;
    return counter;
}

void past_add_counter(ProcessPast *past, const CounterState *change, ItemId item) {
    /* In tables that were packed and unpacked, another site may stand for the name. */
    CounterState state = *change;
    state.site = tables_name_id(past->context->tables, state.site);
    past->counters_by_site = past->counters_by_site ?: g_hash_table_new(NULL, NULL);

    PastCounter *counter = g_hash_table_lookup(past->counters_by_site, GUINT_TO_POINTER(state.site));
    if (counter) {
        counter_state_merge(&counter->state, &state);
        g_queue_unlink(&past->counters, &counter->link);
        release(past, item);
    } else {
        counter = counter_new(past, &state, item);
    }
    g_queue_push_tail_link(&past->counters, &counter->link);
    save_struct(past, &counter->item, ITEM_COUNTER, &counter->state, sizeof(counter->state));
}

static void remove_counter(ProcessPast *past, PastCounter *counter) {
    g_queue_unlink(&past->counters, &counter->link);
    g_hash_table_remove(past->counters_by_site, GUINT_TO_POINTER(counter->state.site));
    past->counter_bytes -= counter->size;
    release(past, counter->item);
    g_free(counter);
}

void past_forget_counter(ProcessPast *past) {
    past->loss.has_forgotten_counters = true;
    save_loss(past);
    remove_counter(past, past->counters.head->data);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_async(const void *left, const void *right) {
    const PastAsync *a = left, *b = right;
    if (a->name != b->name)
        return COMPARE(a->name, b->name);
    if (a->id != b->id)
        return COMPARE(a->id, b->id);
    return a->ns != b->ns ? COMPARE(a->ns, b->ns) : COMPARE(a->serial, b->serial);
}

static void remove_async(ProcessPast *past, PastAsync *async) {
    g_tree_remove(past->async_by_key, async);
    g_queue_unlink(&past->async, &async->link);
    past->async_bytes -= async->size;
    release(past, async->item);
    if (past->context->identities)
        identities_unref_thread(past->context->identities, async->thread);
    g_bytes_unref(async->events);
    g_free(async);
}

/* Readers end every async span that is open at this time, so what came before has nothing left to pair with.
 */
static void lose_async_until(ProcessPast *past, int64_t ns) {
    past->loss.async_end_ns = MAX(past->loss.async_end_ns, ns);
    save_loss(past);
    for (PastAsync *oldest; (oldest = g_queue_peek_head(&past->async)) && oldest->ns <= ns;)
        remove_async(past, oldest);
}

/* An end without its begin is shown as incomplete. A begin without its end could take another span's end. */
void past_forget_async(ProcessPast *past) {
    PastAsync *oldest = past->async.head->data;
    if (oldest->is_end)
        lose_async_until(past, oldest->ns);
    else
        remove_async(past, oldest);
}

/* Returns the begin right before an end, or the end right after a begin, if it has the same name and id. */
static PastAsync *find_partner(const ProcessPast *past, const PastAsync *async) {
    GTreeNode *node = g_tree_upper_bound(past->async_by_key, async);
    if (async->is_end)
        node = node ? g_tree_node_previous(node) : g_tree_node_last(past->async_by_key);
    PastAsync *other = node ? g_tree_node_key(node) : NULL;
    return other && other->name == async->name && other->id == async->id && other->is_end != async->is_end
               ? other
               : NULL;
}

/* Returns NULL if the event cancelled its partner, or is too old to matter. Otherwise it still needs its
 * list. */
static PastAsync *pair_or_add(ProcessPast *past, uint32_t thread, const Event *event) {
    PastAsync key = { tables_name_id(past->context->tables, event->site),
                      event->id,
                      event->ns,
                      past->next_serial++,
                      event->kind == EVENT_ASYNC_END,
                      thread };
    if (event->ns <= past->loss.async_end_ns)
        return NULL;
    past->async_by_key = past->async_by_key ?: g_tree_new(compare_async);
    PastAsync *partner = find_partner(past, &key);
    if (partner) {
        remove_async(past, partner);
        return NULL;
    }

    PastAsync *async = g_memdup2(&key, sizeof(key));
    async->link.data = async;
    g_tree_insert(past->async_by_key, async, async);
    g_queue_push_tail_link(&past->async, &async->link);
    if (past->context->identities)
        identities_ref_thread(past->context->identities, thread);
    return async;
}

static void count_async(ProcessPast *past, PastAsync *async) {
    size_t size = g_bytes_get_size(async->events);
    async->size = sizeof(*async) + INDEX_OVERHEAD + size + blocks_cost(size) +
                  site_memory(past->context->tables, async->name);
    past->async_bytes += async->size;
}

Event past_async_event(GBytes *events) {
    EventListReader reader = event_list_read(events);
    Event last = { 0 };
    while (event_list_next(&reader, &last))
        ;
    return last;
}

void past_add_async(ProcessPast *past, GBytes *events, ItemId item) {
    Event event = past_async_event(events);
    PastAsync *async = pair_or_add(past, event.count, &event);
    if (!async) {
        release(past, item);
        return;
    }
    async->events = g_bytes_ref(events);
    async->item = item;
    count_async(past, async);
}

static void take_event(void *context, uint32_t thread, const Event *event, const Event *args,
                       uint32_t n_args) {
    ProcessPast *past = context;
    if (event->kind == EVENT_GAP) {
        past->loss.gap_end_ns = MAX(past->loss.gap_end_ns, time_after(event->ns, event->id));
        lose_async_until(past, past->loss.gap_end_ns);
        return;
    }
    PastAsync *async = pair_or_add(past, thread, event);
    if (!async)
        return;
    GByteArray *list = g_byte_array_new();
    for (uint32_t i = 0; i < n_args; i++)
        event_list_add(list, &args[i]);
    event_list_add(list, &(Event){ event->kind, .site = event->site, .ns = event->ns, .id = event->id,
                                   .count = thread });
    async->events = g_byte_array_free_to_bytes(list);
}

void past_take_chunk(ProcessPast *past, GBytes **details, const Chunk *chunk, int64_t until_ns) {
    g_autoptr(GBytes) before = *details;
    /* A gap in the kernel's streams hides no counter or async event. */
    *details = span_details_scan(before, chunk, until_ns,
                                 chunk->info.stream == STREAM_CLIENT ? take_event : NULL, past);

    /* Most async spans end in the chunk where they began, so only the events that are left now are counted
     * and copied. */
    for (GList *link = past->async.tail; link && ((PastAsync *)link->data)->size == 0; link = link->prev) {
        PastAsync *async = link->data;
        count_async(past, async);
        if (past->context->blocks)
            async->item = blocks_put_bytes(past->context->blocks, ITEM_ASYNC, "", 0, async->events);
    }
}

void past_clear(ProcessPast *past) {
    while (past->counters.head)
        remove_counter(past, past->counters.head->data);
    while (past->async.head)
        remove_async(past, past->async.head->data);
    g_clear_pointer(&past->counters_by_site, g_hash_table_unref);
    g_clear_pointer(&past->async_by_key, g_tree_unref);
    release(past, past->loss_item);
    *past = past_init(past->context, past->loss.process);
}
