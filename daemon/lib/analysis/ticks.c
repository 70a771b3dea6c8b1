#include "daemon/lib/analysis/ticks.h"

#include <math.h>

#include "daemon/lib/base/limit.h"

/* A span counts in this many of the ticks around it, which bounds what it costs. */
#define MAX_ENCLOSING_TICKS 8

typedef struct ThreadLoops {
    GPtrArray *loops;
    TickLoop *innermost; /* of those whose tick is open */
} ThreadLoops;

typedef struct TicksState {
    Ticks public;
    GHashTable *threads; /* ThreadLoops by id, for those that have a loop */
    uint32_t thread;     /* the thread that was last looked up, whose loops follow */
    ThreadLoops *current;
    uint32_t n_names;
} TicksState;

static void lengths_merge(Lengths *into, const Lengths *from) {
    if (from->count == 0)
        return;
    into->min_ns = into->count ? MIN(into->min_ns, from->min_ns) : from->min_ns;
    into->max_ns = MAX(into->max_ns, from->max_ns);
    into->count += from->count;
    add_saturating(&into->sum_ns, from->sum_ns);
    add_saturating(&into->outermost_ns, from->outermost_ns);
}

static uint64_t stretch_of(const TickLoop *loop) {
    return (MAX(loop->lengths.count, 1) - 1) / TICKS_PER_STRETCH;
}

uint64_t loop_n_recent_ticks(const TickLoop *loop) {
    return loop->lengths.count - (MAX(stretch_of(loop), 1) - 1) * TICKS_PER_STRETCH;
}

Lengths loop_recent(const TickLoop *loop, const TickName *name) {
    Lengths recent = { 0 };
    for (uint64_t age = stretch_of(loop) - name->last_stretch, i = 0; age + i < 2; i++)
        lengths_merge(&recent, &name->stretches[i]);
    return recent;
}

double loop_jitter_ns(const TickLoop *loop) {
    return sqrt(loop->period_squares / (double)MAX(loop->n_periods, 1));
}

const TickName *loop_find_name(const TickLoop *loop, uint32_t name) {
    const TickName *found = g_hash_table_lookup(loop->names, GUINT_TO_POINTER(name));
    return found && found->lifetime.count > 0 ? found : NULL;
}

static int compare_recent_time(const void *a, const void *b, void *loop) {
    const TickName *first = *(TickName *const *)a, *second = *(TickName *const *)b;
    int64_t first_ns = loop_recent(loop, first).outermost_ns,
            second_ns = loop_recent(loop, second).outermost_ns;
    return first_ns != second_ns ? (first_ns < second_ns ? 1 : -1) : (int)(first->name - second->name);
}

GPtrArray *loop_names_by_time(const TickLoop *loop) {
    GPtrArray *names = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, loop->names);
    for (TickName *name; g_hash_table_iter_next(&iterator, NULL, (void **)&name);)
        if (name->lifetime.count > 0)
            g_ptr_array_add(names, name);
    g_ptr_array_sort_with_data(names, compare_recent_time, (void *)loop);
    return names;
}

SpanTree *loop_cut_tree(const TickLoop *loop, const Span *tick) {
    SpanTree *tree = span_log_cut(&loop->outermost->log, tick);
    span_tree_sort(tree);
    return tree;
}

static bool still_has_its_row(const Ticks *ticks, const TickLoop *loop) {
    const Thread *thread = tables_thread(ticks->tables, loop->thread);
    return thread->tid == loop->who.tid &&
           tables_process(ticks->tables, thread->process)->identity == loop->who.identity;
}

bool loop_has_exited(const Ticks *ticks, const TickLoop *loop) {
    const Thread *thread = tables_thread(ticks->tables, loop->thread);
    return !still_has_its_row(ticks, loop) || thread->exited ||
           tables_process(ticks->tables, thread->process)->ending != PB__PROCESS__ENDING__RUNNING;
}

static void set_text(char **field, const char *text) {
    if (g_strcmp0(*field, text) == 0)
        return;
    g_free(*field);
    *field = g_strdup(text);
}

/* This runs at every tick, since a thread may be named after it has started. */
static void note_ticker(Ticker *who, const Tables *tables, const Span *span) {
    const Thread *thread = tables_thread(tables, span->thread);
    const Process *process = tables_process(tables, thread->process);
    set_text(&who->tick, tables_site(tables, span->site)->name);
    set_text(&who->thread, thread->name);
    set_text(&who->process, process->name);
    set_text(&who->service, process_service(process));
    who->pid = process->pid;
    who->tid = thread->tid;
    who->uid = process->uid;
    who->identity = process->identity;
}

static void loop_free(void *pointer) {
    TickLoop *loop = pointer;
    g_free(loop->who.tick);
    g_free(loop->who.thread);
    g_free(loop->who.process);
    g_free(loop->who.service);
    histogram_clear(&loop->lengths);
    g_hash_table_unref(loop->names);
    g_ptr_array_unref(loop->touched);
    span_log_clear(&loop->log);
    g_free(loop);
}

static void thread_loops_free(void *pointer) {
    g_ptr_array_unref(((ThreadLoops *)pointer)->loops);
    g_free(pointer);
}

static inline ThreadLoops *loops_of(TicksState *state, uint32_t thread) {
    if (G_UNLIKELY(thread != state->thread)) {
        state->thread = thread;
        state->current = g_hash_table_lookup(state->threads, GUINT_TO_POINTER(thread));
    }
    return state->current;
}

static void leave_thread(TicksState *state, TickLoop *loop) {
    ThreadLoops *thread = loops_of(state, loop->thread);
    g_ptr_array_remove_fast(thread->loops, loop);
    if (thread->loops->len > 0)
        return;
    g_hash_table_remove(state->threads, GUINT_TO_POINTER(loop->thread));
    state->current = NULL;
}

static void join_thread(TicksState *state, TickLoop *loop, uint32_t thread) {
    if (!loops_of(state, thread)) {
        state->current = g_memdup2(&(ThreadLoops){ g_ptr_array_new() }, sizeof(ThreadLoops));
        g_hash_table_insert(state->threads, GUINT_TO_POINTER(thread), state->current);
    }
    g_ptr_array_add(state->current->loops, loop);
    loop->thread = thread;
    loop->knows_last_begin = false;
}

static bool ended_before(const Ticks *ticks, const TickLoop *loop, int64_t ns) {
    return !loop->open && loop_has_exited(ticks, loop) &&
           (ticks->thread_ends_ns ? ticks->thread_ends_ns[loop->thread] : loop->last_end_ns) <= ns;
}

static TickLoop *find_predecessor(const Ticks *ticks, const Span *span, uint32_t name) {
    const Thread *thread = tables_thread(ticks->tables, span->thread);
    const Process *process = tables_process(ticks->tables, thread->process);
    for (guint i = 0; i < ticks->loops->len; i++) {
        TickLoop *loop = ticks->loops->pdata[i];
        if (loop->name == name && loop->who.uid == process->uid &&
            ended_before(ticks, loop, span->begin_ns) &&
            g_ascii_strcasecmp(loop->who.thread, thread->name) == 0 &&
            g_str_equal(loop->who.process, process->name) &&
            g_str_equal(loop->who.service, process_service(process)))
            return loop;
    }
    return NULL;
}

static bool forget_an_ended_loop(TicksState *state, int64_t now_ns) {
    for (guint i = 0; i < state->public.loops->len; i++) {
        TickLoop *loop = state->public.loops->pdata[i];
        if (!ended_before(&state->public, loop, now_ns))
            continue;
        leave_thread(state, loop);
        state->n_names -= g_hash_table_size(loop->names);
        g_ptr_array_remove_index(state->public.loops, i);
        return true;
    }
    return false;
}

static TickLoop *add_loop(TicksState *state, const Span *span, uint32_t name) {
    Ticks *ticks = &state->public;
    if (ticks->loops->len == limits.loops) {
        ticks->has_overflowed = true;
        if (!forget_an_ended_loop(state, span->begin_ns))
            return NULL;
    }
    TickLoop *loop = g_new0(TickLoop, 1);
    loop->name = name;
    loop->names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    loop->touched = g_ptr_array_new();
    loop->log.limit = ticks->max_tree_spans;
    g_ptr_array_add(ticks->loops, loop);
    return loop;
}

static TickLoop *loop_for(TicksState *state, const Span *span) {
    uint32_t name = tables_name_id(state->public.tables, span->site);
    const ThreadLoops *thread = loops_of(state, span->thread);
    for (guint i = 0; thread && i < thread->loops->len; i++) {
        TickLoop *loop = thread->loops->pdata[i];
        if (loop->name == name && still_has_its_row(&state->public, loop))
            return loop;
    }

    TickLoop *loop = find_predecessor(&state->public, span, name);
    if (loop) {
        loop->n_restarts++;
        leave_thread(state, loop);
    } else if (!(loop = add_loop(state, span, name))) {
        return NULL;
    }
    join_thread(state, loop, span->thread);
    return loop;
}

/* A tick inside another of its name is a plain span. */
static void open_tick(TicksState *state, Span *span, TickLoop *outer) {
    TickLoop *loop = loop_for(state, span);
    if (!loop || loop->open)
        return;
    ThreadLoops *thread = loops_of(state, span->thread);
    note_ticker(&loop->who, state->public.tables, span);
    loop->open = span;
    loop->outer = outer;
    loop->outermost = loop->outer ? loop->outer->outermost : loop;
    if (!(span->flags & SPAN_ON_TRACK))
        thread->innermost = loop;
    if (loop->outer)
        return;
    loop->log.n_spans = 0;
    span_log_begin(&loop->log, span);
}

static TickName *name_in(TicksState *state, TickLoop *loop, const Span *span) {
    uint32_t id = tables_name_id(state->public.tables, span->site);
    TickName *name = g_hash_table_lookup(loop->names, GUINT_TO_POINTER(id));
    if (name)
        return name;
    if (state->n_names == limits.loop_names) {
        state->public.has_overflowed = true;
        return NULL;
    }
    state->n_names++;
    name = g_new0(TickName, 1);
    name->name = id;
    g_hash_table_insert(loop->names, GUINT_TO_POINTER(id), name);
    return name;
}

static void count_span(TicksState *state, TickLoop *loop, const Span *span) {
    TickName *name = name_in(state, loop, span);
    if (!name)
        return;
    name->n_open -= name->n_open > 0;
    if (span->flags & SPAN_INCOMPLETE)
        return;
    if (name->in_this_tick.count == 0)
        g_ptr_array_add(loop->touched, name);
    int64_t ns = span_length(span);
    lengths_merge(&name->in_this_tick, &(Lengths){ 1, ns, ns, ns, name->n_open ? 0 : ns });
}

static void commit_name(TickName *name, uint64_t stretch) {
    if (stretch != name->last_stretch) {
        name->stretches[1] = stretch == name->last_stretch + 1 ? name->stretches[0] : (Lengths){ 0 };
        name->stretches[0] = (Lengths){ 0 };
        name->last_stretch = stretch;
    }
    lengths_merge(&name->stretches[0], &name->in_this_tick);
    lengths_merge(&name->lifetime, &name->in_this_tick);
}

/* This uses Welford's method, because a histogram's buckets are wider than the jitter of a good loop. */
static void count_period(TickLoop *loop, int64_t period_ns) {
    double distance = (double)period_ns - loop->mean_period_ns;
    loop->mean_period_ns += distance / (double)++loop->n_periods;
    loop->period_squares += distance * ((double)period_ns - loop->mean_period_ns);
    loop->max_period_ns = MAX(loop->max_period_ns, period_ns);
}

static void count_tick(TicksState *state, TickLoop *loop, const Span *tick) {
    loop->budget_ns = tick->tick_budget_ns;
    loop->every = tick->tick_every;
    loop->n_overruns += tick_is_slow(tick);
    histogram_add(&loop->lengths, span_length(tick));
    if (loop->knows_last_begin && tick->begin_ns >= loop->last_begin_ns)
        count_period(loop, tick->begin_ns - loop->last_begin_ns);
    count_span(state, loop, tick);
    for (guint i = 0; i < loop->touched->len; i++)
        commit_name(loop->touched->pdata[i], stretch_of(loop));
    if (state->public.on_tick)
        state->public.on_tick(state->public.context, loop, tick);
}

static void close_tick(TicksState *state, TickLoop *loop, const Span *tick) {
    bool is_whole = (tick->flags & (SPAN_TICK | SPAN_INCOMPLETE)) == SPAN_TICK;
    if (is_whole)
        count_tick(state, loop, tick);
    for (guint i = 0; i < loop->touched->len; i++)
        ((TickName *)loop->touched->pdata[i])->in_this_tick = (Lengths){ 0 };
    g_ptr_array_set_size(loop->touched, 0);
    loop->knows_last_begin = is_whole && !(tick->flags & SPAN_HAS_GAP);
    loop->last_begin_ns = tick->begin_ns;
    loop->last_end_ns = tick->end_ns;
    loop->open = NULL;
}

/* Tasks interleave on a thread, so a task's loop is found through the span's ancestors. */
static TickLoop *loop_on_track(TicksState *state, const Span *span) {
    for (; span; span = span->parent) {
        const ThreadLoops *thread = loops_of(state, span->thread);
        for (guint i = 0; thread && i < thread->loops->len; i++)
            if (((TickLoop *)thread->loops->pdata[i])->open == span)
                return thread->loops->pdata[i];
    }
    return NULL;
}

/* Returns the loop of the innermost open tick that is the span, or encloses it. */
static inline TickLoop *innermost_loop(TicksState *state, const Span *span) {
    if (G_UNLIKELY(span->flags & (SPAN_ON_TRACK | SPAN_ASYNC)))
        return loop_on_track(state, span);
    const ThreadLoops *thread = loops_of(state, span->thread);
    return thread ? thread->innermost : NULL;
}

static void on_begin(SpanSink *sink, Span *span) {
    TicksState *state = (TicksState *)sink;
    if (span->flags & SPAN_ASYNC)
        return;
    TickLoop *innermost = innermost_loop(state, span), *loop = innermost;
    if (loop)
        span_log_begin(&loop->outermost->log, span);
    for (int i = 0; loop && i < MAX_ENCLOSING_TICKS; i++, loop = loop->outer) {
        TickName *name = name_in(state, loop, span);
        if (name)
            name->n_open++;
    }
    if (tables_site(state->public.tables, span->site)->kind == PB__SITE__KIND__TICK)
        open_tick(state, span, innermost);
}

static void on_end(SpanSink *sink, Span *span) {
    TicksState *state = (TicksState *)sink;
    TickLoop *loop = innermost_loop(state, span);
    if (loop && loop->open == span) {
        close_tick(state, loop, span);
        loop = loop->outer;
        if (!(span->flags & SPAN_ON_TRACK))
            loops_of(state, span->thread)->innermost = loop;
    }
    if (loop && span_length(span) >= state->public.min_duration_ns)
        span_log_end(&loop->outermost->log, span);
    for (int i = 0; loop && i < MAX_ENCLOSING_TICKS; i++, loop = loop->outer)
        count_span(state, loop, span);
}

/* Whole ticks may have been lost, so the next start gives no period. */
static void on_gap(SpanSink *sink, const Moment *at, G_GNUC_UNUSED int64_t end_ns, uint64_t n_lost) {
    TicksState *state = (TicksState *)sink;
    state->public.n_lost += n_lost;
    const ThreadLoops *thread = loops_of(state, at->thread);
    for (guint i = 0; thread && i < thread->loops->len; i++)
        ((TickLoop *)thread->loops->pdata[i])->knows_last_begin = false;
}

Ticks *ticks_new(void) {
    TicksState *state = g_new0(TicksState, 1);
    state->public = (Ticks){
        .sink = { .begin = on_begin, .end = on_end, .gap = on_gap },
        .max_tree_spans = limits.tick_spans,
        .loops = g_ptr_array_new_with_free_func(loop_free),
    };
    state->threads = g_hash_table_new_full(NULL, NULL, NULL, thread_loops_free);
    return &state->public;
}

void ticks_free(Ticks *ticks) {
    if (!ticks)
        return;
    g_hash_table_unref(((TicksState *)ticks)->threads);
    g_ptr_array_unref(ticks->loops);
    g_free(ticks);
}
