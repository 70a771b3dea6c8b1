/*
 * A span's value may be an ancestor's, and arguments are known only when their span ends. So a span that ends
 * without a value waits in its stack's list. A span that ends with a value claims all that have joined the
 * list since it began, and the outermost span gives the rest to no group.
 *
 * A long span would let the list grow without bound. A full list is therefore folded: each open span's part
 * of it is summed into a ValueGroup, which is parked under that span until the span ends. A fork does the
 * same for the spans that it leaves at the end of its chunk. The sink that later ends such a span finds the
 * sums in the shared table.
 */
#include "daemon/lib/analysis/groups/grouper.h"

#include "daemon/lib/spans/where/condition.h"

#define MAX_WAITING 4096

/* The figures of a span that waits for its value. A span with any flag is summed at once instead. */
typedef struct Waiting {
    int64_t length_ns, self_ns;
    uint32_t name;
    bool is_outermost; /* of its name */
} Waiting;

typedef struct WaitingList {
    Waiting *spans;
    uint32_t n_spans, capacity;
} WaitingList;

typedef struct ParkingPlace {
    int64_t begin_ns;
    uint32_t stack, depth;
} ParkingPlace;

/* A sink and its forks share this. */
typedef struct GrouperShare {
    const Tables *tables;
    const GroupKey *key;
    uint32_t *names; /* the tables_name_id() of each site */
    uint32_t key_name;
    GMutex lock;
    GHashTable *parked; /* ValueGroup by ParkingPlace, under the lock */
} GrouperShare;

typedef struct Grouper {
    SpanSink sink;
    GrouperShare *shared;
    GroupTable *table;
    bool has_forks;
    uint64_t n_lost;
    GHashTable *lists; /* WaitingList by stack */

    /* The rest describes one stack, as in flat.c. */
    uint32_t stack;
    WaitingList *list;
    const Span *innermost;
    uint32_t *n_open; /* by name */
    bool is_synthetic;

    /* Where the key is no argument, these are about the thread of the last span. */
    uint32_t thread;
    ValueGroup *place;
    bool is_synthetic_place;
} Grouper;

/* The rest of a span's `user` is the length that the list had when the span began. */
#define HAS_PARKED (UINT64_C(1) << 32)

static void free_list(void *list) {
    g_free(((WaitingList *)list)->spans);
    g_free(list);
}

G_GNUC_NO_INLINE static void change_stack(Grouper *grouper, const Span *given, const Span *innermost) {
    const GrouperShare *shared = grouper->shared;
    for (const Span *span = grouper->innermost; span; span = span->parent)
        grouper->n_open[shared->names[span->site]] = 0;
    for (const Span *span = grouper->innermost = innermost; span; span = span->parent)
        grouper->n_open[shared->names[span->site]]++;

    if (grouper->list && grouper->list->n_spans == 0)
        g_hash_table_remove(grouper->lists, GUINT_TO_POINTER(grouper->stack));
    grouper->stack = span_stack_id(given);
    grouper->is_synthetic = tables_thread(shared->tables, given->thread)->synthetic;
    grouper->list = g_hash_table_lookup(grouper->lists, GUINT_TO_POINTER(grouper->stack));
    if (!grouper->list)
        g_hash_table_insert(grouper->lists, GUINT_TO_POINTER(grouper->stack),
                            grouper->list = g_new0(WaitingList, 1));
}

static inline void follow(Grouper *grouper, const Span *span, const Span *innermost) {
    if (G_UNLIKELY(span_stack_id(span) != grouper->stack))
        change_stack(grouper, span, innermost);
}

/* Returns whether the span was the outermost of its name. */
static inline bool leave(Grouper *grouper, const Span *span) {
    follow(grouper, span, span);
    grouper->innermost = span->parent;
    return --grouper->n_open[grouper->shared->names[span->site]] == 0;
}

static void on_begin(SpanSink *sink, Span *span) {
    Grouper *grouper = (Grouper *)sink;
    if (span->flags & SPAN_ASYNC)
        return;
    follow(grouper, span, span->parent);
    grouper->innermost = span;
    grouper->n_open[grouper->shared->names[span->site]]++;
    span->user.number = grouper->list->n_spans;
}

static void add_span(const Grouper *grouper, ValueGroup *group, const Span *span, bool is_outermost) {
    FlatRow *row = group_row(group, grouper->shared->names[span->site]);
    add_saturating(&group->self_ns, span_self_time(span));
    tally_add_self(&row->tally, span);
    if (is_outermost)
        tally_add_total(&row->tally, span);
    if (!(span->flags & SPAN_INCOMPLETE))
        histogram_add(&row->lengths, span_length(span));
}

/* Moves the spans that have joined the list since this span began. */
static void claim_waiting(Grouper *grouper, ValueGroup *group, const Span *span) {
    WaitingList *list = grouper->list;
    for (uint32_t i = (uint32_t)span->user.number; i < list->n_spans; i++) {
        const Waiting *waiting = &list->spans[i];
        FlatRow *row = group_row(group, waiting->name);
        row->tally.count++;
        add_saturating(&group->self_ns, waiting->self_ns);
        add_saturating(&row->tally.self_ns, waiting->self_ns);
        add_saturating(&row->tally.total_ns, waiting->is_outermost ? waiting->length_ns : 0);
        histogram_add(&row->lengths, waiting->length_ns);
    }
    list->n_spans = (uint32_t)span->user.number;
}

/* Once a table has dropped a group, a second walk will count again, so this one needs only the groups' sizes.
 */
static void claim_size(Grouper *grouper, ValueGroup *group, const Span *span) {
    WaitingList *list = grouper->list;
    add_saturating(&group->self_ns, span_self_time(span));
    while (list->n_spans > (uint32_t)span->user.number)
        add_saturating(&group->self_ns, list->spans[--list->n_spans].self_ns);
}

static gboolean same_place(const void *a, const void *b) {
    return memcmp(a, b, sizeof(ParkingPlace)) == 0;
}

/* The caller holds the lock. */
static ValueGroup *parked_group(GrouperShare *shared, Span *span) {
    ParkingPlace place = { span->begin_ns, span_stack_id(span), span->depth };
    ValueGroup *group = g_hash_table_lookup(shared->parked, &place);
    if (!group)
        g_hash_table_insert(shared->parked, g_memdup2(&place, sizeof(place)), group = group_new());
    span->user.number |= HAS_PARKED;
    return group;
}

/* Returns what is parked under a span that is ending, or NULL. */
G_GNUC_NO_INLINE static ValueGroup *unpark(GrouperShare *shared, const Span *span) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared->lock);
    g_autofree void *stored_place = NULL;
    void *group = NULL;
    g_hash_table_steal_extended(shared->parked,
                                &(ParkingPlace){ span->begin_ns, span_stack_id(span), span->depth },
                                &stored_place, &group);
    return group;
}

static void fold(Grouper *grouper, Span *span) {
    if ((uint32_t)span->user.number < grouper->list->n_spans) {
        G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&grouper->shared->lock);
        claim_waiting(grouper, parked_group(grouper->shared, span), span);
    }
}

G_GNUC_NO_INLINE static void make_room(Grouper *grouper, Span *innermost) {
    WaitingList *list = grouper->list;
    if (list->capacity < MAX_WAITING) {
        list->capacity = MAX(2 * list->capacity, 16);
        list->spans = g_renew(Waiting, list->spans, list->capacity);
        return;
    }
    for (Span *span = innermost; span; span = span->parent) {
        fold(grouper, span);
        span->user.number &= HAS_PARKED;
    }
}

/* Leaves a span that has no value, and the sums under it, to its parent. */
G_GNUC_NO_INLINE static void park(Grouper *grouper, Span *span, bool is_outermost, ValueGroup *below) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&grouper->shared->lock);
    ValueGroup *group = parked_group(grouper->shared, span->parent);
    add_span(grouper, group, span, is_outermost);
    if (below)
        group_absorb(group, below);
}

static const Value *own_value(const GrouperShare *shared, const Span *span) {
    for (uint32_t i = span->n_args; i-- > 0;)
        if (shared->names[span->args[i].key] == shared->key_name)
            return &span->args[i].value;
    return NULL;
}

static void end_by_arg(SpanSink *sink, Span *span) {
    Grouper *grouper = (Grouper *)sink;
    const Value *value = own_value(grouper->shared, span);
    if (G_UNLIKELY(span->flags & SPAN_ASYNC))
        return add_span(grouper, value ? group_table_find(grouper->table, value) : grouper->table->none, span,
                        true);
    bool is_outermost = leave(grouper, span);
    if (grouper->is_synthetic)
        return;
    bool may_have_parked = span->user.number & HAS_PARKED || grouper->has_forks;
    ValueGroup *below = may_have_parked ? unpark(grouper->shared, span) : NULL;
    if (value || !span->parent) {
        ValueGroup *group = value ? group_table_find(grouper->table, value) : grouper->table->none;
        if (G_UNLIKELY(grouper->table->has_dropped)) {
            claim_size(grouper, group, span);
        } else {
            claim_waiting(grouper, group, span);
            add_span(grouper, group, span, true);
        }
        if (below)
            group_absorb(group, below);
    } else if (G_UNLIKELY(span->flags || below)) {
        park(grouper, span, is_outermost, below);
    } else {
        WaitingList *list = grouper->list;
        if (G_UNLIKELY(list->n_spans == list->capacity))
            make_room(grouper, span->parent);
        list->spans[list->n_spans++] = (Waiting){ span_length(span), span_self_time(span),
                                                  grouper->shared->names[span->site], is_outermost };
    }
}

static void end_by_place(SpanSink *sink, Span *span) {
    Grouper *grouper = (Grouper *)sink;
    const GrouperShare *shared = grouper->shared;
    bool is_outermost = span->flags & SPAN_ASYNC || leave(grouper, span);
    if (!grouper->place || span->thread != grouper->thread) {
        g_autofree char *text = group_key_place(shared->key, shared->tables, span->thread);
        grouper->thread = span->thread;
        grouper->place =
            *text ? group_table_find(grouper->table, &(Value){ VALUE_STRING, strlen(text), .bytes = text })
                  : grouper->table->none;
        grouper->is_synthetic_place = tables_thread(shared->tables, span->thread)->synthetic;
    }
    if (!grouper->is_synthetic_place)
        add_span(grouper, grouper->place, span, is_outermost);
}

static void on_leave(SpanSink *sink, Span *span) {
    leave((Grouper *)sink, span);
    fold((Grouper *)sink, span);
}

static void on_gap(SpanSink *sink, G_GNUC_UNUSED const Moment *at, G_GNUC_UNUSED int64_t end_ns,
                   uint64_t n_lost) {
    ((Grouper *)sink)->n_lost += n_lost;
}

static Grouper *grouper_new(SpanSink sink, GrouperShare *shared, GroupTable *table) {
    Grouper *grouper = g_new(Grouper, 1);
    *grouper = (Grouper){ sink,
                          shared,
                          table,
                          .lists = g_hash_table_new_full(NULL, NULL, NULL, free_list),
                          .stack = UINT32_MAX,
                          .n_open = g_new0(uint32_t, tables_n_sites(shared->tables)) };
    return grouper;
}

/* Returns the grouper's table. */
static GroupTable *grouper_finish(Grouper *grouper, uint64_t *n_lost) {
    GroupTable *table = grouper->table;
    *n_lost += grouper->n_lost;
    g_hash_table_unref(grouper->lists);
    g_free(grouper->n_open);
    g_free(grouper);
    return table;
}

static SpanSink *on_fork(const SpanSink *sink) {
    Grouper *grouper = (Grouper *)sink;
    grouper->has_forks = true;
    return &grouper_new(*sink, grouper->shared,
                        grouper->table->is_fixed ? group_table_new_like(grouper->table) : group_table_new())
                ->sink;
}

static void on_merge(SpanSink *sink, SpanSink *const *forks, unsigned n_forks) {
    Grouper *grouper = (Grouper *)sink;
    for (unsigned i = 0; i < n_forks; i++)
        group_table_absorb(grouper->table, grouper_finish((Grouper *)forks[i], &grouper->n_lost));
}

static bool fill_table(GroupTable *table, GrouperShare *shared, Capture *capture, const Query *query,
                       uint64_t *ret_n_lost, GError **error) {
    bool by_arg = shared->key->kind == GROUP_KIND_ARG;
    SpanSink sink = { .begin = on_begin,
                      .end = by_arg ? end_by_arg : end_by_place,
                      .gap = on_gap,
                      .fork = on_fork,
                      .merge = on_merge,
                      .leave = on_leave,
                      .ignores_args = !by_arg };
    Grouper *grouper = grouper_new(sink, shared, table);
    bool is_done = query_walk(query, capture, &grouper->sink, error);
    *ret_n_lost = 0;
    grouper_finish(grouper, ret_n_lost);
    group_table_trim(table);
    return is_done;
}

GroupTable *group_spans(Capture *capture, const Query *query, const GroupKey *key, uint64_t *ret_n_lost,
                        GError **error) {
    const Tables *tables = capture_tables(capture);
    if (key->kind == GROUP_KIND_ARG && !check_arg_key(tables, capture_label(capture), key->name, error))
        return NULL;
    g_autofree uint32_t *names = g_new(uint32_t, tables_n_sites(tables));
    g_autoptr(GHashTable) parked =
        g_hash_table_new_full(g_int64_hash, same_place, g_free, (GDestroyNotify)group_free);
    GrouperShare shared = { tables, key, names, .parked = parked };
    for (uint32_t id = 0; id < tables_n_sites(tables); id++) {
        names[id] = tables_name_id(tables, id);
        if (g_str_equal(tables_site(tables, id)->name, key->name))
            shared.key_name = names[id];
    }

    g_autoptr(GroupTable) table = group_table_new();
    if (!fill_table(table, &shared, capture, query, ret_n_lost, error))
        return NULL;
    if (!table->has_dropped)
        return g_steal_pointer(&table);
    /* A value may have come back after its group was joined, so the groups that stayed are counted again. */
    g_autoptr(GroupTable) exact = group_table_new_like(table);
    return fill_table(exact, &shared, capture, query, ret_n_lost, error) ? g_steal_pointer(&exact) : NULL;
}
