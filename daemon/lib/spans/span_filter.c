#include "daemon/lib/spans/span_filter.h"

#include "daemon/lib/spans/backlog.h"

#define NOT_WAITING UINT32_MAX

/*
 * The output's view of a span that may be kept. An input span's `user` points to its own candidate, or if it
 * has none to that of its nearest ancestor.
 */
typedef struct Candidate {
    Span span;
    const Span *original;
    uint32_t position; /* of its begin in the backlog, or NOT_WAITING */
    GList link;        /* among the waiting async spans, or the spare candidates */
} Candidate;

typedef struct FilterThread {
    Backlog backlog;
    const Span *slow_tick; /* the outermost one that is open */
    GList link;            /* in SpanFilter.backlogged while `data` is set */
} FilterThread;

struct SpanFilter {
    SpanSink input;
    SpanSink *output;
    const Selection *selection;
    const Tables *tables;
    FilterThread *threads; /* by id */
    GQueue backlogged, waiting_async, spare_candidates;
    ArgPool pool;
    GArray *carried;               /* CounterSample: each counter's last value before the range */
    GHashTable *carried_positions; /* process << 32 | site -> position + 1 */
};

static bool is_in_range(const SpanFilter *filter, int64_t ns) {
    return filter->selection->from_ns <= ns && ns <= filter->selection->to_ns;
}

/* Whether a span that is open at `ns` is sure to be kept. */
static bool has_qualified(const SpanFilter *filter, const Candidate *candidate, int64_t ns) {
    const Selection *selection = filter->selection;
    return (ns > selection->from_ns || candidate->original->begin_ns >= selection->from_ns) &&
           MAX(MIN(ns, selection->to_ns), candidate->span.begin_ns) - candidate->span.begin_ns >=
               selection->min_duration_ns;
}

static Candidate *parent_of(const Candidate *candidate) {
    return (Candidate *)candidate->span.parent;
}

static bool is_waiting(const Candidate *candidate) {
    return candidate && candidate->position != NOT_WAITING;
}

static Candidate *candidate_new(SpanFilter *filter, const Span *original, Candidate *parent) {
    GList *spare = g_queue_pop_head_link(&filter->spare_candidates);
    Candidate *candidate = spare ? spare->data : g_new(Candidate, 1);
    int64_t begin_ns = MAX(original->begin_ns, filter->selection->from_ns);
    bool clipped = begin_ns != original->begin_ns;
    candidate->original = original;
    candidate->position = NOT_WAITING;
    candidate->link = (GList){ candidate };
    span_reset(&candidate->span,
               clipped ? (original->flags & ~SPAN_BEGIN_UNKNOWN) | SPAN_CLIPPED : original->flags);
    candidate->span.parent = (Span *)parent;
    candidate->span.site = original->site;
    candidate->span.thread = original->thread;
    candidate->span.depth = parent ? parent->span.depth + 1 : 0;
    candidate->span.begin_ns = begin_ns;
    candidate->span.async_id = original->async_id;
    return candidate;
}

static void release_backlog(SpanFilter *filter, FilterThread *thread, Candidate *innermost) {
    for (Candidate *candidate = innermost; is_waiting(candidate); candidate = parent_of(candidate))
        candidate->position = NOT_WAITING;
    backlog_release(&thread->backlog, &filter->pool, filter->output);
}

/* Called whenever a thread is seen at `ns` inside `innermost`. A kept span keeps its ancestors. */
static void review_backlog(SpanFilter *filter, FilterThread *thread, Candidate *innermost, int64_t ns) {
    if (thread->backlog.n_calls > 0 && (!is_waiting(innermost) || has_qualified(filter, innermost, ns)))
        release_backlog(filter, thread, innermost);
}

/* For adding to. */
static Backlog *backlog_of(SpanFilter *filter, FilterThread *thread) {
    if (!thread->link.data) {
        thread->link.data = thread;
        g_queue_push_tail_link(&filter->backlogged, &thread->link);
    }
    return &thread->backlog;
}

static void show_begin(SpanFilter *filter, Candidate *candidate) {
    if (filter->output->begin)
        filter->output->begin(filter->output, &candidate->span);
}

static void show_carried_counters(SpanFilter *filter) {
    for (guint i = 0; i < filter->carried->len; i++)
        filter->output->counter(filter->output, &g_array_index(filter->carried, CounterSample, i));
    g_array_set_size(filter->carried, 0);
    g_hash_table_remove_all(filter->carried_positions);
}

/* The oldest is the longest, so they qualify in the order of their begins. */
static void review_async(SpanFilter *filter, int64_t ns) {
    if (filter->carried->len > 0 && ns >= filter->selection->from_ns)
        show_carried_counters(filter);

    for (Candidate *candidate;
         (candidate = g_queue_peek_head(&filter->waiting_async)) && has_qualified(filter, candidate, ns);) {
        g_queue_pop_head_link(&filter->waiting_async);
        candidate->position = NOT_WAITING;
        show_begin(filter, candidate);
    }
}

static bool may_be_kept(SpanFilter *filter, FilterThread *thread, const Span *span) {
    const Selection *selection = filter->selection;
    bool is_async = span->flags & SPAN_ASYNC;
    if (selection->slow_ticks && !is_async && !thread->slow_tick && selection_is_slow_tick(selection, span))
        thread->slow_tick = span;

    if (!selection->threads[span->thread] || !selection->sites[span->site] ||
        span->begin_ns >= selection->to_ns)
        return false;
    return is_async ? !selection->slow_ticks
                    : !filter->output->async_only && (!selection->slow_ticks || thread->slow_tick);
}

static void on_begin(SpanSink *sink, Span *span) {
    SpanFilter *filter = (SpanFilter *)sink;
    FilterThread *thread = &filter->threads[span->thread];
    Candidate *parent = span->user.pointer = span->parent ? span->parent->user.pointer : NULL;
    if (!may_be_kept(filter, thread, span))
        return;

    Candidate *candidate = span->user.pointer = candidate_new(filter, span, parent);
    if (span->flags & SPAN_ASYNC) {
        candidate->position = 0;
        g_queue_push_tail_link(&filter->waiting_async, &candidate->link);
        review_async(filter, span->begin_ns);
    } else if (has_qualified(filter, candidate, span->begin_ns)) {
        release_backlog(filter, thread, parent);
        show_begin(filter, candidate);
    } else {
        candidate->position = thread->backlog.n_calls;
        backlog_add_begin(backlog_of(filter, thread), &candidate->span);
    }
}

/* Until its end, a candidate's `self_off_cpu` adds up the share of its children. */
static void clip_off_cpu(int64_t total_ns, int64_t length_ns, int64_t *own_ns, int64_t *self_ns) {
    *own_ns = MIN(total_ns, length_ns);
    *self_ns = MAX(*own_ns - *self_ns, 0);
}

static void show_end(SpanFilter *filter, Candidate *candidate) {
    Span *span = &candidate->span, *parent = span->parent;
    const Span *original = candidate->original;
    span->end_ns = CLAMP(original->end_ns, span->begin_ns, filter->selection->to_ns);
    span->flags |= original->flags & ~SPAN_BEGIN_UNKNOWN;
    if (span->end_ns < original->end_ns)
        span->flags = (span->flags & ~SPAN_END_UNKNOWN) | SPAN_CLIPPED;
    span->args = original->args;
    span->n_args = original->n_args;
    span->tick_every = original->tick_every;
    span->tick_budget_ns = original->tick_budget_ns;
    span->end_thread = original->end_thread;
    clip_off_cpu(original->off_cpu.preempted_ns, span_length(span), &span->off_cpu.preempted_ns,
                 &span->self_off_cpu.preempted_ns);
    clip_off_cpu(original->off_cpu.blocked_ns, span_length(span), &span->off_cpu.blocked_ns,
                 &span->self_off_cpu.blocked_ns);

    if (parent) {
        add_length(&parent->child_ns, span_length(span));
        add_length(&parent->self_off_cpu.preempted_ns, span->off_cpu.preempted_ns);
        add_length(&parent->self_off_cpu.blocked_ns, span->off_cpu.blocked_ns);
    }
    if (filter->output->end)
        filter->output->end(filter->output, span);
}

static void on_end(SpanSink *sink, Span *span) {
    SpanFilter *filter = (SpanFilter *)sink;
    FilterThread *thread = &filter->threads[span->thread];
    Candidate *candidate = span->user.pointer;
    if (thread->slow_tick == span)
        thread->slow_tick = NULL;
    if (!candidate || candidate->original != span)
        return;

    if (span->flags & SPAN_ASYNC)
        review_async(filter, span->end_ns);
    else
        review_backlog(filter, thread, candidate, span->end_ns);

    if (!is_waiting(candidate)) {
        show_end(filter, candidate);
    } else if (span->flags & SPAN_ASYNC) {
        g_queue_unlink(&filter->waiting_async, &candidate->link);
    } else {
        backlog_drop_span(&thread->backlog, &filter->pool, candidate->position);
        review_backlog(filter, thread, parent_of(candidate),
                       span->flags & SPAN_EXPLICIT_TIME ? -TIME_LIMIT_NS : span->end_ns);
    }
    g_queue_push_head_link(&filter->spare_candidates, &candidate->link);
}

/* Passes on, now or later, something that happened in the input's span `call->at.span`. */
static void pass_on(SpanFilter *filter, SinkCall *call) {
    FilterThread *thread = &filter->threads[call->at.thread];
    if (filter->selection->slow_ticks && !thread->slow_tick && call->kind != CALL_GAP &&
        call->kind != CALL_COUNTER_ADD)
        return;

    Candidate *candidate = call->at.span ? call->at.span->user.pointer : NULL;
    call->at.span = (Span *)candidate;
    review_backlog(filter, thread, candidate, call->at.ns);
    if (is_waiting(candidate))
        backlog_add(backlog_of(filter, thread), &filter->pool, call);
    else
        sink_call_make(call, filter->output);
}

static void pass_on_interval(SpanFilter *filter, SinkCall *call) {
    if (call->ns < filter->selection->from_ns || call->at.ns > filter->selection->to_ns)
        return;
    call->at.ns = MAX(call->at.ns, filter->selection->from_ns);
    call->ns = MIN(call->ns, filter->selection->to_ns);
    if (call->kind == CALL_GAP || call->ns > call->at.ns)
        pass_on(filter, call);
}

static void on_mark(SpanSink *sink, const Moment *at, uint32_t site, const Arg *args, uint32_t n_args) {
    SpanFilter *filter = (SpanFilter *)sink;
    bool is_trigger = tables_site(filter->tables, site)->kind == PB__SITE__KIND__TRIGGER;
    if (is_in_range(filter, at->ns) && filter->selection->sites[site])
        pass_on(filter, &(SinkCall){ CALL_MARK, is_trigger, *at, site, .n_items = n_args, .args = args });
}

static void on_flow(SpanSink *sink, const Moment *at, uint64_t id, bool outgoing) {
    SpanFilter *filter = (SpanFilter *)sink;
    bool lost_all_spans = at->span && !at->span->user.pointer && !filter->output->async_only;
    if (is_in_range(filter, at->ns) && !lost_all_spans)
        pass_on(filter, &(SinkCall){ CALL_FLOW, false, *at, .number = id, .outgoing = outgoing });
}

static void on_counter_add(SpanSink *sink, const Moment *at, uint32_t site, const Value *amount) {
    SpanFilter *filter = (SpanFilter *)sink;
    if (is_in_range(filter, at->ns) && filter->selection->sites[site])
        pass_on(filter, &(SinkCall){ CALL_COUNTER_ADD, true, *at, site, .amount = *amount });
}

static void on_gap(SpanSink *sink, const Moment *at, int64_t end_ns, uint64_t n_lost) {
    pass_on_interval((SpanFilter *)sink, &(SinkCall){ CALL_GAP, true, *at, .ns = end_ns, .number = n_lost });
}

static void on_state(SpanSink *sink, const Moment *at, int64_t end_ns, ThreadState state) {
    pass_on_interval((SpanFilter *)sink, &(SinkCall){ CALL_STATE, true, *at, .ns = end_ns, .number = state });
}

static void on_sample(SpanSink *sink, const Moment *at, const uint32_t *sites, uint32_t n_sites,
                      int64_t weight_ns) {
    SpanFilter *filter = (SpanFilter *)sink;
    g_autofree uint32_t *kept = g_new(uint32_t, n_sites + 1);
    uint32_t n_kept = 0;
    for (uint32_t i = 0; i < n_sites; i++)
        if (filter->selection->sites[sites[i]])
            kept[n_kept++] = sites[i];
    if (is_in_range(filter, at->ns) && (n_kept > 0 || n_sites == 0))
        pass_on(filter,
                &(SinkCall){ CALL_SAMPLE, true, *at, .ns = weight_ns, .n_items = n_kept, .sites = kept });
}

static void carry_counter(SpanFilter *filter, const CounterSample *sample) {
    const Process *process = tables_process(filter->tables, sample->process);
    if (process->has_end_ns && process->end_ns < filter->selection->from_ns)
        return;

    void *key = GSIZE_TO_POINTER((uint64_t)sample->process << 32 | sample->site);
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(filter->carried_positions, key));
    if (!number) {
        number = g_array_set_size(filter->carried, filter->carried->len + 1)->len;
        g_hash_table_insert(filter->carried_positions, key, GUINT_TO_POINTER(number));
    }
    g_array_index(filter->carried, CounterSample, number - 1) =
        (CounterSample){ sample->process, sample->site, filter->selection->from_ns, sample->value };
}

static void on_counter(SpanSink *sink, const CounterSample *sample) {
    SpanFilter *filter = (SpanFilter *)sink;
    if (!filter->selection->processes[sample->process] || !filter->selection->sites[sample->site])
        return;
    if (sample->ns < filter->selection->from_ns)
        return carry_counter(filter, sample);

    review_async(filter, sample->ns);
    if (sample->ns <= filter->selection->to_ns)
        filter->output->counter(filter->output, sample);
}

/* Also lets go of the backlogs that have emptied. */
static int64_t earliest_waiting(SpanFilter *filter) {
    const Candidate *async = g_queue_peek_head(&filter->waiting_async);
    int64_t ns = async ? async->span.begin_ns : INT64_MAX;
    for (GList *link = filter->backlogged.head, *next; link; link = next) {
        FilterThread *thread = link->data;
        next = link->next;
        ns = MIN(ns, backlog_time(&thread->backlog));
        if (thread->backlog.n_calls == 0) {
            backlog_clear(&thread->backlog, &filter->pool);
            g_queue_unlink(&filter->backlogged, link);
            link->data = NULL;
        }
    }
    return ns;
}

static void on_watermark(SpanSink *sink, int64_t ns) {
    SpanFilter *filter = (SpanFilter *)sink;
    review_async(filter, ns);
    int64_t waiting_ns = earliest_waiting(filter);
    if (filter->output->watermark && !filter->output->by_thread)
        filter->output->watermark(filter->output, MIN(ns, waiting_ns));
    sink->stop = filter->output->stop;
}

SpanFilter *span_filter_new(const Selection *selection, const Tables *tables, SpanSink *output) {
    bool all = !selection->spans_only;
    SpanFilter *filter = g_new(SpanFilter, 1);
    *filter = (SpanFilter){
        .input = { on_begin, on_end, all && output->mark ? on_mark : NULL,
                   all && output->flow ? on_flow : NULL, all && output->counter ? on_counter : NULL,
                   all && output->counter_add ? on_counter_add : NULL, output->gap ? on_gap : NULL,
                   all && output->state ? on_state : NULL, all && output->sample ? on_sample : NULL,
                   on_watermark, .by_thread = output->by_thread, .async_only = output->async_only },
        .output = output,
        .selection = selection,
        .tables = tables,
        .threads = g_new0(FilterThread, tables_n_threads(tables)),
        .carried = g_array_new(false, false, sizeof(CounterSample)),
        .carried_positions = g_hash_table_new(NULL, NULL),
    };
    return filter;
}

/* Every span has ended by now, so all candidates are spare and all backlogs empty. */
void span_filter_free(SpanFilter *filter) {
    if (!filter)
        return;
    for (GList *link; (link = g_queue_pop_head_link(&filter->spare_candidates));)
        g_free(link->data);
    for (GList *link = filter->backlogged.head; link; link = link->next)
        backlog_clear(&((FilterThread *)link->data)->backlog, &filter->pool);
    g_hash_table_unref(filter->carried_positions);
    g_array_unref(filter->carried);
    g_free(filter->threads);
    g_free(filter);
}

SpanSink *span_filter_input(SpanFilter *filter) {
    return &filter->input;
}

void span_filter_finish(SpanFilter *filter) {
    show_carried_counters(filter);
}
