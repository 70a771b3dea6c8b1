#include "daemon/lib/spans/span_filter.h"

#include "daemon/lib/spans/backlog.h"

#define NOT_WAITING UINT32_MAX

/*
 * The output's view of a span that may be kept. An input span's `user` points to its own twin, or if it has
 * none to that of its nearest ancestor.
 */
typedef struct Twin {
    Span span;
    const Span *original;
    uint32_t position; /* of its begin in the backlog, or NOT_WAITING */
    GList link;        /* among the waiting async spans, or the spare twins */
} Twin;

typedef struct SieveThread {
    Backlog backlog;
    const Span *slow_tick; /* the outermost one that is open */
    GList link;            /* in Sieve.backlogged while `data` is set */
} SieveThread;

struct Sieve {
    SpanSink input;
    SpanSink *output;
    const Selection *selection;
    const Tables *tables;
    SieveThread *threads; /* by id */
    GQueue backlogged, waiting_async, spare_twins;
    ArgPool pool;
    GArray *carried;               /* CounterSample: each counter's last value before the range */
    GHashTable *carried_positions; /* process << 32 | site -> position + 1 */
};

static bool is_in_range(const Sieve *sieve, int64_t ns) {
    return sieve->selection->from_ns <= ns && ns <= sieve->selection->to_ns;
}

/* Whether a span that is open at `ns` is sure to be kept. */
static bool has_qualified(const Sieve *sieve, const Twin *twin, int64_t ns) {
    const Selection *selection = sieve->selection;
    return (ns > selection->from_ns || twin->original->begin_ns >= selection->from_ns) &&
           MAX(MIN(ns, selection->to_ns), twin->span.begin_ns) - twin->span.begin_ns >=
               selection->min_duration_ns;
}

static Twin *parent_of(const Twin *twin) {
    return (Twin *)twin->span.parent;
}

static bool is_waiting(const Twin *twin) {
    return twin && twin->position != NOT_WAITING;
}

static Twin *twin_new(Sieve *sieve, const Span *original, Twin *parent) {
    GList *spare = g_queue_pop_head_link(&sieve->spare_twins);
    Twin *twin = spare ? spare->data : g_new(Twin, 1);
    int64_t begin_ns = MAX(original->begin_ns, sieve->selection->from_ns);
    bool clipped = begin_ns != original->begin_ns;
    twin->original = original;
    twin->position = NOT_WAITING;
    twin->link = (GList){ twin };
    span_reset(&twin->span,
               clipped ? (original->flags & ~SPAN_BEGIN_UNKNOWN) | SPAN_CLIPPED : original->flags);
    twin->span.parent = (Span *)parent;
    twin->span.site = original->site;
    twin->span.thread = original->thread;
    twin->span.depth = parent ? parent->span.depth + 1 : 0;
    twin->span.begin_ns = begin_ns;
    twin->span.async_id = original->async_id;
    return twin;
}

static void release_backlog(Sieve *sieve, SieveThread *thread, Twin *innermost) {
    for (Twin *twin = innermost; is_waiting(twin); twin = parent_of(twin))
        twin->position = NOT_WAITING;
    backlog_release(&thread->backlog, &sieve->pool, sieve->output);
}

/* Called whenever a thread is seen at `ns` inside `innermost`. A kept span keeps its ancestors. */
static void review_backlog(Sieve *sieve, SieveThread *thread, Twin *innermost, int64_t ns) {
    if (thread->backlog.n_calls > 0 && (!is_waiting(innermost) || has_qualified(sieve, innermost, ns)))
        release_backlog(sieve, thread, innermost);
}

/* For adding to. */
static Backlog *backlog_of(Sieve *sieve, SieveThread *thread) {
    if (!thread->link.data) {
        thread->link.data = thread;
        g_queue_push_tail_link(&sieve->backlogged, &thread->link);
    }
    return &thread->backlog;
}

static void show_begin(Sieve *sieve, Twin *twin) {
    if (sieve->output->begin)
        sieve->output->begin(sieve->output, &twin->span);
}

static void show_carried_counters(Sieve *sieve) {
    for (guint i = 0; i < sieve->carried->len; i++)
        sieve->output->counter(sieve->output, &g_array_index(sieve->carried, CounterSample, i));
    g_array_set_size(sieve->carried, 0);
    g_hash_table_remove_all(sieve->carried_positions);
}

/* The oldest is the longest, so they qualify in the order of their begins. */
static void review_async(Sieve *sieve, int64_t ns) {
    if (sieve->carried->len > 0 && ns >= sieve->selection->from_ns)
        show_carried_counters(sieve);

    for (Twin *twin; (twin = g_queue_peek_head(&sieve->waiting_async)) && has_qualified(sieve, twin, ns);) {
        g_queue_pop_head_link(&sieve->waiting_async);
        twin->position = NOT_WAITING;
        show_begin(sieve, twin);
    }
}

static bool may_be_kept(Sieve *sieve, SieveThread *thread, const Span *span) {
    const Selection *selection = sieve->selection;
    bool is_async = span->flags & SPAN_ASYNC;
    if (selection->slow_ticks && !is_async && !thread->slow_tick && selection_is_slow_tick(selection, span))
        thread->slow_tick = span;

    if (!selection->threads[span->thread] || !selection->sites[span->site] ||
        span->begin_ns >= selection->to_ns)
        return false;
    return is_async ? !selection->slow_ticks
                    : !sieve->output->async_only && (!selection->slow_ticks || thread->slow_tick);
}

static void on_begin(SpanSink *sink, Span *span) {
    Sieve *sieve = (Sieve *)sink;
    SieveThread *thread = &sieve->threads[span->thread];
    Twin *parent = span->user.pointer = span->parent ? span->parent->user.pointer : NULL;
    if (!may_be_kept(sieve, thread, span))
        return;

    Twin *twin = span->user.pointer = twin_new(sieve, span, parent);
    if (span->flags & SPAN_ASYNC) {
        twin->position = 0;
        g_queue_push_tail_link(&sieve->waiting_async, &twin->link);
        review_async(sieve, span->begin_ns);
    } else if (has_qualified(sieve, twin, span->begin_ns)) {
        release_backlog(sieve, thread, parent);
        show_begin(sieve, twin);
    } else {
        twin->position = thread->backlog.n_calls;
        backlog_add_begin(backlog_of(sieve, thread), &twin->span);
    }
}

/* Until its end, a twin's `self_off_cpu` adds up the share of its children. */
static void settle_off_cpu(int64_t total_ns, int64_t length_ns, int64_t *own_ns, int64_t *self_ns) {
    *own_ns = MIN(total_ns, length_ns);
    *self_ns = MAX(*own_ns - *self_ns, 0);
}

static void show_end(Sieve *sieve, Twin *twin) {
    Span *span = &twin->span, *parent = span->parent;
    const Span *original = twin->original;
    span->end_ns = CLAMP(original->end_ns, span->begin_ns, sieve->selection->to_ns);
    span->flags |= original->flags & ~SPAN_BEGIN_UNKNOWN;
    if (span->end_ns < original->end_ns)
        span->flags = (span->flags & ~SPAN_END_UNKNOWN) | SPAN_CLIPPED;
    span->args = original->args;
    span->n_args = original->n_args;
    span->tick_every = original->tick_every;
    span->tick_budget_ns = original->tick_budget_ns;
    span->end_thread = original->end_thread;
    settle_off_cpu(original->off_cpu.preempted_ns, span_length(span), &span->off_cpu.preempted_ns,
                   &span->self_off_cpu.preempted_ns);
    settle_off_cpu(original->off_cpu.blocked_ns, span_length(span), &span->off_cpu.blocked_ns,
                   &span->self_off_cpu.blocked_ns);

    if (parent) {
        add_length(&parent->child_ns, span_length(span));
        add_length(&parent->self_off_cpu.preempted_ns, span->off_cpu.preempted_ns);
        add_length(&parent->self_off_cpu.blocked_ns, span->off_cpu.blocked_ns);
    }
    if (sieve->output->end)
        sieve->output->end(sieve->output, span);
}

static void on_end(SpanSink *sink, Span *span) {
    Sieve *sieve = (Sieve *)sink;
    SieveThread *thread = &sieve->threads[span->thread];
    Twin *twin = span->user.pointer;
    if (thread->slow_tick == span)
        thread->slow_tick = NULL;
    if (!twin || twin->original != span)
        return;

    if (span->flags & SPAN_ASYNC)
        review_async(sieve, span->end_ns);
    else
        review_backlog(sieve, thread, twin, span->end_ns);

    if (!is_waiting(twin)) {
        show_end(sieve, twin);
    } else if (span->flags & SPAN_ASYNC) {
        g_queue_unlink(&sieve->waiting_async, &twin->link);
    } else {
        backlog_drop_span(&thread->backlog, &sieve->pool, twin->position);
        review_backlog(sieve, thread, parent_of(twin),
                       span->flags & SPAN_EXPLICIT_TIME ? -TIME_LIMIT_NS : span->end_ns);
    }
    g_queue_push_head_link(&sieve->spare_twins, &twin->link);
}

/* Passes on, now or later, something that happened in the input's span `call->at.span`. */
static void pass_on(Sieve *sieve, SinkCall *call) {
    SieveThread *thread = &sieve->threads[call->at.thread];
    if (sieve->selection->slow_ticks && !thread->slow_tick && call->kind != CALL_GAP &&
        call->kind != CALL_COUNTER_ADD)
        return;

    Twin *twin = call->at.span ? call->at.span->user.pointer : NULL;
    call->at.span = (Span *)twin;
    review_backlog(sieve, thread, twin, call->at.ns);
    if (is_waiting(twin))
        backlog_add(backlog_of(sieve, thread), &sieve->pool, call);
    else
        sink_call_make(call, sieve->output);
}

static void pass_on_interval(Sieve *sieve, SinkCall *call) {
    if (call->ns < sieve->selection->from_ns || call->at.ns > sieve->selection->to_ns)
        return;
    call->at.ns = MAX(call->at.ns, sieve->selection->from_ns);
    call->ns = MIN(call->ns, sieve->selection->to_ns);
    if (call->kind == CALL_GAP || call->ns > call->at.ns)
        pass_on(sieve, call);
}

static void on_mark(SpanSink *sink, const Moment *at, uint32_t site, const Arg *args, uint32_t n_args) {
    Sieve *sieve = (Sieve *)sink;
    bool is_trigger = tables_site(sieve->tables, site)->kind == PB__SITE__KIND__TRIGGER;
    if (is_in_range(sieve, at->ns) && sieve->selection->sites[site])
        pass_on(sieve, &(SinkCall){ CALL_MARK, is_trigger, *at, site, .n_items = n_args, .args = args });
}

static void on_flow(SpanSink *sink, const Moment *at, uint64_t id, bool outgoing) {
    Sieve *sieve = (Sieve *)sink;
    bool lost_all_spans = at->span && !at->span->user.pointer && !sieve->output->async_only;
    if (is_in_range(sieve, at->ns) && !lost_all_spans)
        pass_on(sieve, &(SinkCall){ CALL_FLOW, false, *at, .number = id, .outgoing = outgoing });
}

static void on_counter_add(SpanSink *sink, const Moment *at, uint32_t site, const Value *amount) {
    Sieve *sieve = (Sieve *)sink;
    if (is_in_range(sieve, at->ns) && sieve->selection->sites[site])
        pass_on(sieve, &(SinkCall){ CALL_COUNTER_ADD, true, *at, site, .amount = *amount });
}

static void on_gap(SpanSink *sink, const Moment *at, int64_t end_ns, uint64_t n_lost) {
    pass_on_interval((Sieve *)sink, &(SinkCall){ CALL_GAP, true, *at, .ns = end_ns, .number = n_lost });
}

static void on_state(SpanSink *sink, const Moment *at, int64_t end_ns, ThreadState state) {
    pass_on_interval((Sieve *)sink, &(SinkCall){ CALL_STATE, true, *at, .ns = end_ns, .number = state });
}

static void on_sample(SpanSink *sink, const Moment *at, const uint32_t *sites, uint32_t n_sites,
                      int64_t weight_ns) {
    Sieve *sieve = (Sieve *)sink;
    g_autofree uint32_t *kept = g_new(uint32_t, n_sites + 1);
    uint32_t n_kept = 0;
    for (uint32_t i = 0; i < n_sites; i++)
        if (sieve->selection->sites[sites[i]])
            kept[n_kept++] = sites[i];
    if (is_in_range(sieve, at->ns) && (n_kept > 0 || n_sites == 0))
        pass_on(sieve,
                &(SinkCall){ CALL_SAMPLE, true, *at, .ns = weight_ns, .n_items = n_kept, .sites = kept });
}

static void carry_counter(Sieve *sieve, const CounterSample *sample) {
    const Process *process = tables_process(sieve->tables, sample->process);
    if (process->has_end_ns && process->end_ns < sieve->selection->from_ns)
        return;

    void *key = GSIZE_TO_POINTER((uint64_t)sample->process << 32 | sample->site);
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(sieve->carried_positions, key));
    if (!number) {
        number = g_array_set_size(sieve->carried, sieve->carried->len + 1)->len;
        g_hash_table_insert(sieve->carried_positions, key, GUINT_TO_POINTER(number));
    }
    g_array_index(sieve->carried, CounterSample, number - 1) =
        (CounterSample){ sample->process, sample->site, sieve->selection->from_ns, sample->value };
}

static void on_counter(SpanSink *sink, const CounterSample *sample) {
    Sieve *sieve = (Sieve *)sink;
    if (!sieve->selection->processes[sample->process] || !sieve->selection->sites[sample->site])
        return;
    if (sample->ns < sieve->selection->from_ns)
        return carry_counter(sieve, sample);

    review_async(sieve, sample->ns);
    if (sample->ns <= sieve->selection->to_ns)
        sieve->output->counter(sieve->output, sample);
}

/* Also lets go of the backlogs that have emptied. */
static int64_t earliest_waiting(Sieve *sieve) {
    const Twin *async = g_queue_peek_head(&sieve->waiting_async);
    int64_t ns = async ? async->span.begin_ns : INT64_MAX;
    for (GList *link = sieve->backlogged.head, *next; link; link = next) {
        SieveThread *thread = link->data;
        next = link->next;
        ns = MIN(ns, backlog_time(&thread->backlog));
        if (thread->backlog.n_calls == 0) {
            backlog_clear(&thread->backlog, &sieve->pool);
            g_queue_unlink(&sieve->backlogged, link);
            link->data = NULL;
        }
    }
    return ns;
}

static void on_watermark(SpanSink *sink, int64_t ns) {
    Sieve *sieve = (Sieve *)sink;
    review_async(sieve, ns);
    int64_t waiting_ns = earliest_waiting(sieve);
    if (sieve->output->watermark && !sieve->output->by_thread)
        sieve->output->watermark(sieve->output, MIN(ns, waiting_ns));
    sink->stop = sieve->output->stop;
}

Sieve *sieve_new(const Selection *selection, const Tables *tables, SpanSink *output) {
    bool all = !selection->spans_only;
    Sieve *sieve = g_new(Sieve, 1);
    *sieve = (Sieve){
        .input = { on_begin, on_end, all && output->mark ? on_mark : NULL,
                   all && output->flow ? on_flow : NULL, all && output->counter ? on_counter : NULL,
                   all && output->counter_add ? on_counter_add : NULL, output->gap ? on_gap : NULL,
                   all && output->state ? on_state : NULL, all && output->sample ? on_sample : NULL,
                   on_watermark, .by_thread = output->by_thread, .async_only = output->async_only },
        .output = output,
        .selection = selection,
        .tables = tables,
        .threads = g_new0(SieveThread, tables_n_threads(tables)),
        .carried = g_array_new(false, false, sizeof(CounterSample)),
        .carried_positions = g_hash_table_new(NULL, NULL),
    };
    return sieve;
}

/* Every span has ended by now, so all twins are spare and all backlogs empty. */
void sieve_free(Sieve *sieve) {
    if (!sieve)
        return;
    for (GList *link; (link = g_queue_pop_head_link(&sieve->spare_twins));)
        g_free(link->data);
    for (GList *link = sieve->backlogged.head; link; link = link->next)
        backlog_clear(&((SieveThread *)link->data)->backlog, &sieve->pool);
    g_hash_table_unref(sieve->carried_positions);
    g_array_unref(sieve->carried);
    g_free(sieve->threads);
    g_free(sieve);
}

SpanSink *sieve_input(Sieve *sieve) {
    return &sieve->input;
}

void sieve_finish(Sieve *sieve) {
    show_carried_counters(sieve);
}
