#include "daemon/lib/analysis/activity.h"

#include <inttypes.h>

#include "daemon/lib/base/limit.h"

#define N_SHORTCUTS 4096
#define NO_SPAN UINT32_MAX /* as a site */

typedef struct Shortcut {
    uint32_t thread, site;
    ActivityRow *row;
} Shortcut;

typedef struct State {
    Activity public;
    uint32_t max_rows;
    GHashTable *rows;      /* owns them; by name, group, pid and tid */
    ActivityRow *overflow; /* NULL until it is needed */
    GHashTable *logs;      /* SpanLog by thread */
    uint32_t thread;       /* the last that was looked up, and its log */
    SpanLog *log;
    Shortcut
        shortcuts[N_SHORTCUTS]; /* emptied at each roll, since threads are renamed and their ids reused */
} State;

static guint row_hash(const void *pointer) {
    const ActivityRow *row = pointer;
    return (g_str_hash(row->name) * 31 + (guint)(row->pid ^ row->tid << 8)) * 31 +
           (row->pid ? 0 : g_str_hash(row->group));
}

static gboolean row_equal(const void *a, const void *b) {
    const ActivityRow *first = a, *second = b;
    return first->pid == second->pid && first->tid == second->tid && g_str_equal(first->name, second->name) &&
           (first->pid || g_str_equal(first->group, second->group));
}

static void row_free(void *pointer) {
    ActivityRow *row = pointer;
    histogram_clear(&row->current.lengths);
    histogram_clear(&row->last.lengths);
    histogram_clear(&row->all.lengths);
    g_free((char *)row->name);
    g_free(row->group);
    g_free(row->worst);
    g_free(row->worst_thread);
    g_free(row);
}

static void log_free(void *log) {
    span_log_clear(log);
    g_free(log);
}

static ActivityRow key_of(const Activity *activity, uint32_t thread_id, uint32_t site) {
    const Thread *thread = tables_thread(activity->tables, thread_id);
    const Process *process = tables_process(activity->tables, thread->process);
    const char *name = site == NO_SPAN ? "(between spans)" : tables_site(activity->tables, site)->name;
    switch (activity->grouping) {
    case GROUP_BY_UNIT:
        return (ActivityRow){ name, *process->user_unit ? process->user_unit : process->unit };
    case GROUP_BY_PROCESS:
        return (ActivityRow){ name, process->name, process->pid };
    case GROUP_BY_THREAD:
        return (ActivityRow){ name, thread->name, process->pid, thread->tid };
    default:
        return (ActivityRow){ name, "" };
    }
}

static ActivityRow *add_row(State *state, ActivityRow key) {
    ActivityRow *row = g_new(ActivityRow, 1);
    *row = (ActivityRow){ g_strdup(key.name), g_strdup(key.group), key.pid, key.tid, .worst_ns = -1 };
    g_hash_table_add(state->rows, row);
    g_ptr_array_add(state->public.rows, row);
    return row;
}

G_GNUC_NO_INLINE static ActivityRow *find_row(State *state, uint32_t thread, uint32_t site) {
    ActivityRow key = key_of(&state->public, thread, site), *row = g_hash_table_lookup(state->rows, &key);
    if (row && !g_str_equal(row->group, key.group)) {
        g_free(row->group);
        row->group = g_strdup(key.group);
    }
    if (row || state->public.rows->len < state->max_rows)
        return row ?: add_row(state, key);
    key = (ActivityRow){ "(other names)", "" };
    return state->overflow = g_hash_table_lookup(state->rows, &key) ?: add_row(state, key);
}

static inline ActivityRow *row_of(State *state, uint32_t thread, uint32_t site) {
    Shortcut *shortcut = &state->shortcuts[(thread * 257 + site) % N_SHORTCUTS];
    if (G_UNLIKELY(shortcut->thread != thread || shortcut->site != site || !shortcut->row))
        *shortcut = (Shortcut){ thread, site, find_row(state, thread, site) };
    return shortcut->row;
}

G_GNUC_NO_INLINE static void change_thread(State *state, uint32_t thread) {
    state->thread = thread;
    state->log = g_hash_table_lookup(state->logs, GUINT_TO_POINTER(thread));
    if (state->log)
        return;
    state->log = g_memdup2(&(SpanLog){ limits.worst_spans }, sizeof(SpanLog));
    g_hash_table_insert(state->logs, GUINT_TO_POINTER(thread), state->log);
}

static inline SpanLog *log_of(State *state, uint32_t thread) {
    if (G_UNLIKELY(thread != state->thread || !state->log))
        change_thread(state, thread);
    return state->log;
}

static void on_begin(SpanSink *sink, Span *span) {
    if (!(span->flags & SPAN_ASYNC))
        span_log_begin(log_of((State *)sink, span->thread), span);
}

G_GNUC_NO_INLINE static void note_worst(State *state, ActivityRow *row, const Span *span) {
    const Thread *thread = tables_thread(state->public.tables, span->thread);
    g_free(row->worst);
    g_free(row->worst_thread);
    row->worst_ns = span_length(span);
    row->worst = span_log_cut(span->flags & SPAN_ASYNC ? &(SpanLog){ 0 } : log_of(state, span->thread), span);
    row->worst_thread = g_strdup_printf("%s (%" PRId64 ")", thread->name, thread->tid);
}

static void on_end(SpanSink *sink, Span *span) {
    State *state = (State *)sink;
    ActivityRow *row = row_of(state, span->thread, span->site);
    row->current.count++;
    add_saturating(&row->current.self_ns, span_self_time(span));
    if (G_LIKELY(!(span->flags & SPAN_INCOMPLETE))) {
        histogram_add(&row->current.lengths, span_length(span));
        if (G_UNLIKELY(span_length(span) > row->worst_ns))
            note_worst(state, row, span);
    }
    if (span->parent)
        span_log_end(log_of(state, span->thread), span);
}

static void on_gap(SpanSink *sink, const Moment *at, G_GNUC_UNUSED int64_t end_ns, uint64_t n_lost) {
    if (n_lost > 0)
        row_of((State *)sink, at->thread, at->span ? at->span->site : NO_SPAN)->current.n_lost += n_lost;
}

static void on_watermark(SpanSink *sink, int64_t ns) {
    ((Activity *)sink)->watermark_ns = ns;
}

Activity *activity_new(Grouping grouping, uint32_t max_rows) {
    State *state = g_new0(State, 1);
    state->public = (Activity){
        .sink = { .begin = on_begin, .end = on_end, .gap = on_gap, .watermark = on_watermark },
        .grouping = grouping,
        .rows = g_ptr_array_new(),
    };
    state->max_rows = max_rows;
    state->rows = g_hash_table_new_full(row_hash, row_equal, row_free, NULL);
    state->logs = g_hash_table_new_full(NULL, NULL, NULL, log_free);
    return &state->public;
}

void activity_free(Activity *activity) {
    if (!activity)
        return;
    g_hash_table_unref(((State *)activity)->rows);
    g_hash_table_unref(((State *)activity)->logs);
    g_ptr_array_unref(activity->rows);
    g_free(activity);
}

static void roll_row(ActivityRow *row) {
    histogram_clear(&row->last.lengths);
    row->last = row->current;
    row->current = (Figures){ 0 };
    row->all.count += row->last.count;
    row->all.n_lost += row->last.n_lost;
    add_saturating(&row->all.self_ns, row->last.self_ns);
    histogram_merge(&row->all.lengths, &row->last.lengths);
}

static void drop_quiet_rows(State *state) {
    GPtrArray *rows = state->public.rows;
    for (guint i = rows->len; i-- > 0;) {
        ActivityRow *row = rows->pdata[i];
        if (row->last.count + row->last.n_lost > 0 || row == state->overflow)
            continue;
        g_ptr_array_remove_index_fast(rows, i);
        g_hash_table_remove(state->rows, row);
    }
}

static gboolean has_ended(void *key, G_GNUC_UNUSED void *log, void *tables) {
    const Thread *thread = tables_thread(tables, GPOINTER_TO_UINT(key));
    return thread->exited || tables_process(tables, thread->process)->ending != PB__PROCESS__ENDING__RUNNING;
}

void activity_roll(Activity *activity, int64_t length_ns) {
    State *state = (State *)activity;
    activity->last_ns = length_ns;
    activity->all_ns += length_ns;
    for (guint i = 0; i < activity->rows->len; i++)
        roll_row(activity->rows->pdata[i]);
    if (state->overflow && state->overflow->last.count > 0)
        drop_quiet_rows(state);
    memset(state->shortcuts, 0, sizeof(state->shortcuts));
    g_hash_table_foreach_remove(state->logs, has_ended, (void *)activity->tables);
    state->log = NULL;
}

void activity_restart(Activity *activity, Grouping grouping) {
    State *state = (State *)activity;
    activity->grouping = grouping;
    activity->last_ns = activity->all_ns = 0;
    g_ptr_array_set_size(activity->rows, 0);
    g_hash_table_remove_all(state->rows);
    state->overflow = NULL;
    memset(state->shortcuts, 0, sizeof(state->shortcuts));
}
