#include "daemon/lib/analysis/explain/culprits/history.h"

#include "daemon/lib/analysis/waits/wait_text.h"
#include "daemon/lib/base/units.h"

#define MAX_RECORDS 500000 /* Beyond this, only the instants' own threads are kept. */
#define MAX_SPAN_DEPTH 32  /* The innermost spans are kept. */
#define SAMPLE_REACH 2     /* the periods of sampling within which a sample stands for an instant */
#define RETRY_NS                                                                                             \
    (200 * NS_PER_US) /* A thread that waits again this soon after a timeout did nothing in between. */
#define DEATH_NS (20 * NS_PER_MS) /* A thread that ends this soon after a wait was woken in order to die. */

typedef struct SpanPeriod {
    int64_t begin_ns, end_ns;
    const Node *spans;
    int outer; /* the position of the period around this one, or -1 */
} SpanPeriod;

/* The waits that a thread has made one after another for one object, each until a timeout. */
typedef struct Retries {
    unsigned first_kept;
    int64_t end_ns;
    uint64_t key;
} Retries;

typedef struct LastBlock {
    int64_t end_ns;
    WaitReason reason;
    uint32_t system_call;
    uint32_t stack; /* Short waits have none, so this may be of an earlier wait like it. */
    ObjectText object;
} LastBlock;

typedef struct ThreadHistory {
    GArray *periods, *spans,
        *samples;        /* Each element starts with the time by which they are sorted in the end. */
    const GArray *times; /* of the instants at which the thread matters */
    int64_t quiet_from_ns, quiet_to_ns; /* No such instant lies in this range, which excludes its end. */
    int64_t first_ns, last_ns, last_block_ns;
    unsigned last_span_covers[2]; /* the range of the instants in the span that was kept last */
    int64_t wake_ns;
    ThreadWake wake;
    ObjectText waker_name;
    Retries retries;
    LastBlock last_block;
} ThreadHistory;

struct History {
    SpanSink sink;
    const Tables *tables;
    GArray *all_times, *wait_times; /* Other threads matter only at the instants when an instance waited. */
    uint32_t n_threads;
    ThreadHistory **threads; /* by thread; NULL until needed */
    GHashTable *by_tid;      /* the last thread with each tid */
    uint32_t *same_tid;      /* by thread: an earlier thread with its tid, or 0 */
    GHashTable *rival_runs;  /* RivalRun or NULL, by the time at which a task's stretch ended */
    Aggregate *paths;
    GStringChunk *texts;
    size_t n_records;
    int64_t sample_period_ns;
};

/* Returns how many of the elements, each of which starts with a time, lie before `ns`. */
static unsigned count_before(const GArray *array, int64_t ns) {
    size_t size = g_array_get_element_size((GArray *)array);
    unsigned first = 0;
    for (unsigned end = array->len; first < end;) {
        unsigned middle = (first + end) / 2;
        if (*(const int64_t *)(array->data + middle * size) < ns)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

static int earliest_first(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static ThreadHistory *thread_of(History *history, uint32_t thread) {
    ThreadHistory **own = &history->threads[thread < history->n_threads ? thread : 0];
    if (G_LIKELY(*own))
        return *own;
    *own = g_new(ThreadHistory, 1);
    **own = (ThreadHistory){
        .periods = g_array_new(false, false, sizeof(Period)),
        .spans = g_array_new(false, false, sizeof(SpanPeriod)),
        .samples = g_array_new(false, false, sizeof(Sample)),
        .times = history->wait_times,
        .first_ns = INT64_MAX,
        .last_ns = INT64_MIN,
        .wake_ns = INT64_MIN,
    };
    return *own;
}

static bool covers_instant(const History *history, ThreadHistory *own, int64_t begin_ns, int64_t end_ns) {
    if (begin_ns >= own->quiet_from_ns && end_ns <= own->quiet_to_ns)
        return false;
    const int64_t *times = (const int64_t *)own->times->data;
    unsigned next = count_before(own->times, begin_ns);
    own->quiet_from_ns = next > 0 ? times[next - 1] + 1 : INT64_MIN;
    own->quiet_to_ns = next < own->times->len ? times[next] : INT64_MAX;
    return own->quiet_to_ns < end_ns &&
           history->n_records < (own->times == history->all_times ? 2 : 1) * (size_t)MAX_RECORDS;
}

static void keep(History *history, GArray *records, const void *record) {
    g_array_append_vals(records, record, 1);
    history->n_records++;
}

static Node *path_child(History *history, Node *parent, uint32_t site) {
    return aggregate_child(history->paths, parent ?: history->paths->root, NODE_SPAN,
                           tables_name_id(history->tables, site));
}

static Node *path_of(History *history, const Span *span, unsigned max_depth) {
    if (!span || max_depth == 0)
        return NULL;
    return path_child(history, path_of(history, span->parent, max_depth - 1), span->site);
}

static const char *keep_text(History *history, const ObjectText *text) {
    return *text->text ? g_string_chunk_insert_const(history->texts, text->text) : NULL;
}

/* Inner spans end first, so a span that covers no further instant than the last is never the innermost. */
static void on_end(SpanSink *sink, Span *span) {
    History *history = (History *)sink;
    ThreadHistory *own = thread_of(history, span->thread);
    if (!covers_instant(history, own, span->begin_ns, span->end_ns) ||
        span->flags & (SPAN_ASYNC | SPAN_ON_TRACK | SPAN_EXPLICIT_TIME))
        return;
    unsigned covers[2] = { count_before(own->times, span->begin_ns), count_before(own->times, span->end_ns) };
    if (memcmp(covers, own->last_span_covers, sizeof(covers)) == 0)
        return;
    memcpy(own->last_span_covers, covers, sizeof(covers));
    keep(history, own->spans,
         &(SpanPeriod){ span->begin_ns, span->end_ns, path_of(history, span, MAX_SPAN_DEPTH) });
}

static void on_state(SpanSink *sink, const Moment *at, int64_t end_ns, ThreadState state) {
    History *history = (History *)sink;
    ThreadHistory *own = thread_of(history, at->thread);
    own->first_ns = MIN(own->first_ns, at->ns);
    own->last_ns = MAX(own->last_ns, end_ns);
    if (state == THREAD_BLOCKED)
        own->last_block_ns = MAX(own->last_block_ns, at->ns);
    if (state == THREAD_RUNNING && covers_instant(history, own, at->ns, end_ns))
        keep(history, own->periods, &(Period){ at->ns, end_ns, .is_running = true });
}

static void on_wake(SpanSink *sink, const Moment *at, const ThreadWake *wake) {
    ThreadHistory *own = thread_of((History *)sink, at->thread);
    own->wake_ns = at->ns;
    own->wake = *wake;
    own->waker_name = wait_object_text(&wake->waker_name);
}

static void set_waker(History *history, const ThreadHistory *own, Period *period) {
    period->is_woken = true;
    period->waker_tid = (int32_t)own->wake.waker_tid;
    period->waker_pid = (int32_t)own->wake.waker_pid;
    period->waker_stack = own->wake.waker_stack;
    period->waker_name = keep_text(history, &own->waker_name);
}

static uint64_t retry_key(const Moment *at, const ThreadWait *wait) {
    const Value *object = &wait->object;
    uint64_t key = object->type == VALUE_POINTER ? object->natural : 0;
    for (uint32_t i = 0; object->type == VALUE_STRING && i < object->size; i++)
        key = key * 131 + (uint8_t)object->bytes[i];
    if (wait->reason == WAIT_GIL)
        key = 1;
    return key ? (key * 131 + wait->system_call) * 131 + (at->span ? at->span->order : 0) : 0;
}

/* A thread that waits with a timeout, again and again, waits all that time for the thread that wakes it in
 * the end. */
static void follow_retries(History *history, ThreadHistory *own, const Moment *at, const ThreadWait *wait,
                           bool is_woken) {
    Retries *retries = &own->retries;
    uint64_t key = retry_key(at, wait);
    if (!key || key != retries->key || at->ns - retries->end_ns > RETRY_NS)
        retries->first_kept = own->periods->len;
    retries->key = key;
    retries->end_ns = wait->end_ns;
    if (!is_woken || !own->wake.waker_tid)
        return;

    for (unsigned i = retries->first_kept; i < own->periods->len; i++) {
        Period *period = &g_array_index(own->periods, Period, i);
        if (period->is_running)
            continue;
        /* A wait for a CPU between two of the waits cost nothing, as the thread could not have gone on. */
        ObjectText object = wait_object_text(&wait->object);
        *period = (Period){ period->begin_ns,
                            period->end_ns,
                            period->end_ns,
                            period->spans,
                            keep_text(history, &object),
                            .system_call = wait->system_call,
                            .stack = period->stack,
                            .reason = wait->reason };
        set_waker(history, own, period);
    }
    retries->key = 0;
}

static void note_block(LastBlock *last, const ThreadWait *wait) {
    bool is_alike = wait->reason == last->reason && wait->system_call == last->system_call;
    *last = (LastBlock){ wait->end_ns, wait->reason, wait->system_call, wait->stack ?: is_alike * last->stack,
                         wait_object_text(&wait->object) };
}

static void on_wait(SpanSink *sink, const Moment *at, const ThreadWait *wait) {
    History *history = (History *)sink;
    ThreadHistory *own = thread_of(history, at->thread);
    bool is_blocked = wait->ready_ns > at->ns;
    bool is_woken = is_blocked && own->wake_ns > at->ns && own->wake_ns <= wait->end_ns;
    if (is_blocked) {
        follow_retries(history, own, at, wait, is_woken);
        note_block(&own->last_block, wait);
    } else {
        own->retries.end_ns += wait->end_ns - at->ns;
    }
    if (!covers_instant(history, own, at->ns, wait->end_ns))
        return;

    ObjectText object = wait_object_text(&wait->object);
    Period period = { at->ns,
                      wait->end_ns,
                      wait->ready_ns,
                      path_of(history, at->span, MAX_SPAN_DEPTH),
                      keep_text(history, &object),
                      .system_call = wait->system_call,
                      .stack = wait->stack,
                      .holder_tid = (int32_t)wait->holder_tid,
                      .reason = wait->reason };
    if (is_woken)
        set_waker(history, own, &period);
    const LastBlock *last = &own->last_block;
    if (!is_blocked && last->end_ns == at->ns) {
        period.after = (Blocker){ last->reason, last->system_call, keep_text(history, &last->object) };
        period.stack = period.stack ?: last->stack;
    }
    keep(history, own->periods, &period);
}

static void on_sample(SpanSink *sink, const Moment *at, const StackSample *sample) {
    History *history = (History *)sink;
    ThreadHistory *own = thread_of(history, at->thread);
    int64_t period_ns = MIN(sample->weight_ns, NS_PER_S), reach_ns = SAMPLE_REACH * period_ns;
    if (!sample->stack)
        return;
    history->sample_period_ns = MAX(history->sample_period_ns, period_ns);
    if (covers_instant(history, own, at->ns - reach_ns, at->ns + reach_ns))
        keep(history, own->samples,
             &(Sample){ at->ns, path_of(history, at->span, MAX_SPAN_DEPTH), sample->stack });
}

static void note_rival(History *history, int64_t stretch_end_ns, const TaskHolder *holder) {
    if (!g_hash_table_contains(history->rival_runs, GSIZE_TO_POINTER(stretch_end_ns)))
        return;
    Node *spans = path_child(history, NULL, holder->task_site);
    if (holder->span_site && holder->span_site != holder->task_site)
        spans = path_child(history, spans, holder->span_site);
    RivalRun run = { holder->begin_ns, holder->end_ns, spans };
    g_hash_table_insert(history->rival_runs, GSIZE_TO_POINTER(stretch_end_ns), g_memdup2(&run, sizeof(run)));
}

static void on_task_idle(SpanSink *sink, G_GNUC_UNUSED const Moment *at, const TaskIdle *idle) {
    if (idle->holder.ns > 0) {
        note_rival((History *)sink, idle->ready_ns, &idle->holder);
        note_rival((History *)sink, idle->end_ns, &idle->holder);
    }
}

static int outer_first(const void *left, const void *right) {
    const SpanPeriod *a = left, *b = right;
    return earliest_first(a, b) ?: (a->end_ns < b->end_ns) - (a->end_ns > b->end_ns);
}

static int innermost_at(const GArray *spans, int position, int64_t ns) {
    while (position >= 0 && g_array_index(spans, SpanPeriod, position).end_ns <= ns)
        position = g_array_index(spans, SpanPeriod, position).outer;
    return position;
}

static void finish_thread(ThreadHistory *own, const Process *process) {
    g_array_sort(own->periods, earliest_first);
    g_array_sort(own->samples, earliest_first);
    g_array_sort(own->spans, outer_first);
    for (int i = 0; i < (int)own->spans->len; i++) {
        SpanPeriod *span = &g_array_index(own->spans, SpanPeriod, i);
        span->outer = innermost_at(own->spans, i - 1, span->begin_ns);
    }

    unsigned last = count_before(own->periods, own->last_block_ns);
    if (last == own->periods->len)
        return;
    Period *wait = &g_array_index(own->periods, Period, last);
    bool was_killed =
        process->ending == PB__PROCESS__ENDING__KILLED || process->ending == PB__PROCESS__ENDING__ABRUPT;
    wait->is_open = !wait->is_running && wait->begin_ns == own->last_block_ns &&
                    (was_killed ? own->last_ns - wait->end_ns < DEATH_NS
                                : !wait->is_woken && wait->end_ns == own->last_ns);
}

static void want(History *history, const Instant *instant) {
    Activity activity = instant->stretch.activity;
    g_array_append_val(history->all_times, instant->ns);
    if (activity != ACTIVITY_SELF)
        g_array_append_val(history->wait_times, instant->ns);
    if (activity == ACTIVITY_SUSPENDED || activity == ACTIVITY_READY)
        g_hash_table_insert(history->rival_runs, GSIZE_TO_POINTER(instant->stretch.to_ns), NULL);
    thread_of(history, instant->stretch.thread)->times = history->all_times;
}

static History *history_new(const Tables *tables) {
    History *history = g_new(History, 1);
    *history = (History){
        .sink = { .end = on_end,
                  .state = on_state,
                  .wait = on_wait,
                  .wake = on_wake,
                  .sample = on_sample,
                  .task_idle = on_task_idle,
                  .ignores_args = true },
        .tables = tables,
        .all_times = g_array_new(false, false, sizeof(int64_t)),
        .wait_times = g_array_new(false, false, sizeof(int64_t)),
        .n_threads = tables_n_threads(tables),
        .threads = g_new0(ThreadHistory *, tables_n_threads(tables)),
        .by_tid = g_hash_table_new(NULL, NULL),
        .same_tid = g_new0(uint32_t, tables_n_threads(tables)),
        .rival_runs = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .paths = aggregate_new(tables, false),
        .texts = g_string_chunk_new(4096),
    };
    for (uint32_t id = 1; id < history->n_threads; id++) {
        void *tid = GSIZE_TO_POINTER(tables_thread(tables, id)->tid);
        history->same_tid[id] = GPOINTER_TO_UINT(g_hash_table_lookup(history->by_tid, tid));
        g_hash_table_insert(history->by_tid, tid, GUINT_TO_POINTER(id));
    }
    return history;
}

static const Process *process_of(const History *history, uint32_t thread) {
    return tables_process(history->tables, tables_thread(history->tables, thread)->process);
}

/* The walk selects everything, because a culprit may lie outside the part that the question selects. */
History *history_read(Capture *capture, const GPtrArray *wanted, GError **error) {
    g_autoptr(History) history = history_new(capture_tables(capture));
    for (unsigned i = 0; i < wanted->len; i++)
        want(history, wanted->pdata[i]);
    g_array_sort(history->all_times, earliest_first);
    g_array_sort(history->wait_times, earliest_first);
    if (!query_walk(&(Query){ 0 }, capture, &history->sink, error))
        return NULL;

    for (uint32_t id = 0; id < history->n_threads; id++)
        if (history->threads[id])
            finish_thread(history->threads[id], process_of(history, id));
    return g_steal_pointer(&history);
}

void history_free(History *history) {
    if (!history)
        return;
    for (uint32_t id = 0; id < history->n_threads; id++) {
        g_autofree ThreadHistory *own = history->threads[id];
        if (!own)
            continue;
        g_array_unref(own->periods);
        g_array_unref(own->spans);
        g_array_unref(own->samples);
    }
    g_free(history->threads);
    g_free(history->same_tid);
    g_array_unref(history->all_times);
    g_array_unref(history->wait_times);
    g_hash_table_unref(history->by_tid);
    g_hash_table_unref(history->rival_runs);
    aggregate_free(history->paths);
    g_string_chunk_free(history->texts);
    g_free(history);
}

static const ThreadHistory *known_thread(const History *history, uint32_t thread) {
    return thread && thread < history->n_threads ? history->threads[thread] : NULL;
}

const Period *history_period(const History *history, uint32_t thread, int64_t ns) {
    const ThreadHistory *own = known_thread(history, thread);
    unsigned n = own ? count_before(own->periods, ns + 1) : 0;
    const Period *period = n > 0 ? &g_array_index(own->periods, Period, n - 1) : NULL;
    return period && (ns < period->end_ns || period->is_open) ? period : NULL;
}

const Node *history_spans(const History *history, uint32_t thread, int64_t ns) {
    const ThreadHistory *own = known_thread(history, thread);
    int position = own ? innermost_at(own->spans, (int)count_before(own->spans, ns + 1) - 1, ns) : -1;
    return position >= 0 ? g_array_index(own->spans, SpanPeriod, position).spans : NULL;
}

const RivalRun *history_rival_run(const History *history, const Instant *instant) {
    const RivalRun *run = g_hash_table_lookup(history->rival_runs, GSIZE_TO_POINTER(instant->stretch.to_ns));
    return run && run->begin_ns <= instant->ns && instant->ns < run->end_ns ? run : NULL;
}

void history_samples(const History *history, uint32_t thread, int64_t ns, const Sample *ret[static 2]) {
    const ThreadHistory *own = known_thread(history, thread);
    unsigned n = own ? count_before(own->samples, ns) : 0;
    ret[0] = n > 0 ? &g_array_index(own->samples, Sample, n - 1) : NULL;
    ret[1] = own && n < own->samples->len ? &g_array_index(own->samples, Sample, n) : NULL;
    for (int i = 0; i < 2; i++)
        if (ret[i] && llabs(ret[i]->ns - ns) > SAMPLE_REACH * history->sample_period_ns)
            ret[i] = NULL;
}

int64_t history_sample_period(const History *history) {
    return history->sample_period_ns;
}

static uint64_t distance_to(const History *history, uint32_t thread, int64_t ns) {
    const ThreadHistory *own = known_thread(history, thread);
    if (!own || own->first_ns > own->last_ns)
        return UINT64_MAX;
    return (uint64_t)llabs(CLAMP(ns, own->first_ns, own->last_ns) - ns);
}

/* A tid has several rows if it was reused, or if its process called exec. */
uint32_t history_find_thread(const History *history, int64_t tid, int64_t ns, uint32_t beside) {
    uint32_t best = 0, thread = GPOINTER_TO_UINT(g_hash_table_lookup(history->by_tid, GSIZE_TO_POINTER(tid)));
    for (; thread; thread = history->same_tid[thread])
        if (g_str_equal(process_of(history, thread)->host, process_of(history, beside)->host) &&
            (!best || distance_to(history, thread, ns) < distance_to(history, best, ns)))
            best = thread;
    return best;
}
