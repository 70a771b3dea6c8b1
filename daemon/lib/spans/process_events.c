#include "daemon/lib/spans/process_events.h"

#include "daemon/lib/base/limit.h"
#include "daemon/lib/spans/held_queue.h"

#define N_RECENT_COUNTERS 64

typedef struct Counter {
    NameKey key;
    uint32_t site;
    Value value;
    int64_t known_from_ns; /* its base covers the sets before this */
} Counter;

typedef struct AsyncSpan {
    NameKey key;
    Span span;
    ArgList args;
    struct AsyncSpan *outer, *inner; /* open with the same key */
    GList link;
} AsyncSpan;

struct ProcessEvents {
    const Tables *tables;
    SpanSink *sink;
    ArgPool *pool;
    uint64_t *next_order;
    HeldQueue held;
    Counter *recent[N_RECENT_COUNTERS]; /* by name, to spare most lookups */
    GHashTable *counters;               /* Counter, as a set */
    GHashTable *innermost;              /* AsyncSpan, as a set */
    GQueue open;                        /* AsyncSpan, oldest first */
};

guint name_key_hash(const void *pointer) {
    const NameKey *key = pointer;
    return (key->id + ((uint64_t)key->owner << 48) + ((uint64_t)key->name << 32)) * 0x9e3779b97f4a7c15 >> 32;
}

gboolean name_key_equal(const void *a, const void *b) {
    return memcmp(a, b, sizeof(NameKey)) == 0;
}

ProcessEvents *process_events_new(const Tables *tables, SpanSink *sink, ArgPool *pool, uint64_t *next_order) {
    ProcessEvents *events = g_new(ProcessEvents, 1);
    *events = (ProcessEvents){ tables, sink, pool, next_order };
    events->counters = g_hash_table_new_full(name_key_hash, name_key_equal, g_free, NULL);
    events->innermost = g_hash_table_new(name_key_hash, name_key_equal);
    return events;
}

static bool is_async(const Held *held) {
    return ASYNC_KINDS & 1U << held->kind;
}

static void free_args(ProcessEvents *events, ArgList *args) {
    if (args)
        arg_list_clear(args, events->pool);
    g_free(args);
}

static void free_async(ProcessEvents *events, AsyncSpan *async) {
    g_queue_unlink(&events->open, &async->link);
    arg_list_clear(&async->args, events->pool);
    g_free(async);
}

void process_events_free(ProcessEvents *events) {
    for (Held held; held_queue_pop_before(&events->held, INT64_MAX, &held);)
        if (is_async(&held))
            free_args(events, held.args);
    while (events->open.head)
        free_async(events, events->open.head->data);
    g_hash_table_unref(events->counters);
    g_hash_table_unref(events->innermost);
    g_free(events);
}

size_t process_events_size(const ProcessEvents *events) {
    return events->open.length * sizeof(AsyncSpan) + events->held.length * sizeof(Held) +
           g_hash_table_size(events->counters) * sizeof(Counter);
}

static NameKey make_key(const ProcessEvents *events, uint32_t process, uint32_t site, uint64_t id) {
    return (NameKey){ tables_process(events->tables, process)->id, tables_name_id(events->tables, site), id };
}

static void apply_counter(ProcessEvents *events, const Held *held) {
    Counter *counter = held->counter;
    Value *value = &counter->value,
          amount = { held->is_real ? VALUE_DOUBLE : VALUE_INT, .natural = held->id };
    bool added = held->kind == EVENT_COUNTER_ADD, covered = held->ns < counter->known_from_ns;
    int64_t sum;
    if (!added)
        *value = covered ? *value : amount;
    else if (value->type == VALUE_INT && !held->is_real &&
             !__builtin_add_overflow(value->integer, held->integer, &sum))
        value->integer = sum;
    else
        *value = (Value){ VALUE_DOUBLE, .real = amount_as_real(value) + amount_as_real(&amount) };

    CounterSample sample = { counter->key.owner, counter->site,        held->ns, *value,
                             held->thread,       added && held->thread };
    if (!covered)
        events->sink->counter(events->sink, &sample);
}

static void end_async(ProcessEvents *events, AsyncSpan *async, int64_t ns, uint32_t flags) {
    if (async->outer)
        async->outer->inner = async->inner;
    if (async->inner)
        async->inner->outer = async->outer;
    else if (async->outer)
        g_hash_table_add(events->innermost, async->outer);
    else
        g_hash_table_remove(events->innermost, async);

    async->span.end_ns = MAX(ns, async->span.begin_ns);
    async->span.flags |= flags;
    if (events->sink->end)
        events->sink->end(events->sink, &async->span);
    free_async(events, async);
}

static AsyncSpan *begin_async(ProcessEvents *events, const NameKey *key, const Held *held, uint32_t flags) {
    if (events->open.length >= limits.open_async_spans)
        end_async(events, events->open.head->data, held->ns, SPAN_END_UNKNOWN);

    AsyncSpan *async = g_new(AsyncSpan, 1);
    async->key = *key;
    async->span.parent = NULL;
    async->span.site = held->site;
    async->span.thread = held->thread;
    async->span.depth = 0;
    async->span.order = (*events->next_order)++;
    async->span.begin_ns = held->ns;
    span_reset(&async->span, SPAN_ASYNC | flags);
    async->span.async_id = held->id;
    async->args = (ArgList){ 0 };
    async->outer = g_hash_table_lookup(events->innermost, key);
    async->inner = NULL;
    async->link = (GList){ async };
    if (async->outer)
        async->outer->inner = async;
    g_hash_table_add(events->innermost, async);
    g_queue_push_tail_link(&events->open, &async->link);
    if (events->sink->begin)
        events->sink->begin(events->sink, &async->span);
    return async;
}

static void apply_async(ProcessEvents *events, const Held *held) {
    NameKey key =
        make_key(events, tables_thread(events->tables, held->thread)->process, held->site, held->id);
    bool ends = held->kind == EVENT_ASYNC_END;
    AsyncSpan *async = ends ? g_hash_table_lookup(events->innermost, &key) : NULL;
    if (!async)
        async = begin_async(events, &key, held, ends || held->time_unknown ? SPAN_BEGIN_UNKNOWN : 0);

    if (held->args) {
        arg_list_add_all(&async->args, events->pool, held->args->args, held->args->n_args);
        async->span.args = async->args.args;
        async->span.n_args = async->args.n_args;
        free_args(events, held->args);
    }
    async->span.end_thread = ends ? held->thread : 0;
    if (ends)
        end_async(events, async, held->ns, held->time_unknown ? SPAN_END_UNKNOWN : 0);
}

static bool apply_earliest_before(ProcessEvents *events, int64_t ns) {
    Held held;
    if (!held_queue_pop_before(&events->held, ns, &held))
        return false;
    if (is_async(&held))
        apply_async(events, &held);
    else
        apply_counter(events, &held);
    return true;
}

static Held *hold(ProcessEvents *events, int64_t ns) {
    if (events->held.length == limits.waiting_events)
        apply_earliest_before(events, INT64_MAX);
    return held_queue_push(&events->held, ns);
}

static Counter *find_counter(ProcessEvents *events, uint32_t process, uint32_t site) {
    NameKey key = make_key(events, process, site, 0);
    Counter **counter = &events->recent[key.name % N_RECENT_COUNTERS];
    if (*counter && (*counter)->key.name == key.name && (*counter)->key.owner == key.owner)
        return *counter;

    *counter = g_hash_table_lookup(events->counters, &key);
    if (!*counter) {
        *counter = g_new(Counter, 1);
        **counter = (Counter){ key, tables_site(events->tables, site)->id, { VALUE_INT }, INT64_MIN };
        g_hash_table_add(events->counters, *counter);
    }
    return *counter;
}

void process_events_start_counter(ProcessEvents *events, const Pb__CounterBase *base, int64_t ns) {
    Counter *counter = find_counter(events, base->process, base->site);
    counter->value = base->has_real ? (Value){ VALUE_DOUBLE, .real = base->real }
                                    : (Value){ VALUE_INT, .integer = base->integer };
    counter->known_from_ns = time_clamp(base->time_ns);
    /* Adding nothing shows the value, even of a counter that is never touched again. */
    int64_t shown_ns = MAX(ns, counter->known_from_ns);
    *hold(events, shown_ns) = (Held){ shown_ns, .kind = EVENT_COUNTER_ADD, .counter = counter };
}

void process_events_start_counters(ProcessEvents *events, int64_t ns) {
    const GPtrArray *bases = tables_counter_bases(events->tables);
    for (guint i = 0; process_event_kinds(events->sink) & COUNTER_KINDS && i < bases->len; i++)
        process_events_start_counter(events, bases->pdata[i], ns);
}

/* The counters start again in place, since held events may point to them. */
void process_events_forget_process(ProcessEvents *events, uint32_t process) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, events->counters);
    for (Counter *counter; g_hash_table_iter_next(&iterator, (void **)&counter, NULL);)
        if (counter->key.owner == process)
            *counter = (Counter){ counter->key, counter->site, { VALUE_INT }, INT64_MIN };

    for (GList *link = events->open.head, *next; link; link = next) {
        AsyncSpan *async = link->data;
        next = link->next;
        if (async->key.owner == process)
            end_async(events, async, async->span.begin_ns, SPAN_END_UNKNOWN);
    }
}

void process_events_hold_counter(ProcessEvents *events, uint32_t thread, const Event *event) {
    if (!(process_event_kinds(events->sink) & COUNTER_KINDS))
        return;
    Counter *counter = find_counter(events, tables_thread(events->tables, thread)->process, event->site);
    *hold(events, event->ns) = (Held){ .ns = event->ns,
                                       .thread = thread,
                                       .kind = event->kind,
                                       .is_real = event->value.type == VALUE_DOUBLE,
                                       .id = event->value.natural,
                                       .counter = counter };
}

void process_events_hold_async(ProcessEvents *events, uint32_t thread, const Event *event, ArgList *args,
                               bool time_unknown) {
    if (!(process_event_kinds(events->sink) & ASYNC_KINDS))
        return;
    Held held = { .ns = event->ns,
                  .thread = thread,
                  .site = event->site,
                  .kind = event->kind,
                  .time_unknown = time_unknown,
                  .id = event->id };
    if (args->n_args > 0) {
        held.args = g_memdup2(args, sizeof(*args));
        *args = (ArgList){ 0 };
    }
    *hold(events, held.ns) = held;
}

void process_events_release(ProcessEvents *events, int64_t ns) {
    while (apply_earliest_before(events, ns))
        ;
}

void process_events_finish(ProcessEvents *events, int64_t ns) {
    process_events_release(events, INT64_MAX);
    while (events->open.tail) {
        AsyncSpan *async = events->open.tail->data;
        const Process *process = tables_process(events->tables, async->key.owner);
        end_async(events, async, process->has_end_ns ? MIN(ns, process->end_ns) : ns, SPAN_END_UNKNOWN);
    }
    g_hash_table_remove_all(events->counters);
    memset(events->recent, 0, sizeof(events->recent));
}

void process_events_visit_open(ProcessEvents *events, void (*visit)(void *context, Span *span),
                               void *context) {
    for (GList *link = events->open.head; link; link = link->next)
        visit(context, &((AsyncSpan *)link->data)->span);
}
