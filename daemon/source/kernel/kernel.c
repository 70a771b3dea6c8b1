/* The life of a session's kernel sources, and the merging of their buffers by time. */
#include "daemon/source/kernel/kernel.h"

#include "daemon/lib/base/units.h"
#include "daemon/manager/state_folder.h"
#include "daemon/source/kernel/sources.h"
#include "ipc/clock.h"

#define BUSY_INTERVAL_NS NS_PER_MS
#define CALM_INTERVAL_NS (10 * NS_PER_MS)
#define TIDY_INTERVAL_NS (100 * NS_PER_MS)
#define REMEMBER_NS NS_PER_S
/* In CPU time. Whoever passed a buffer can make its records as many and as costly as they like. */
#define TURN_NS NS_PER_MS
#define LONGEST_DRAIN_NS (250 * NS_PER_MS)
#define RECORDS_PER_CHECK 256

typedef enum Backlog {
    BACKLOG_SMALL,
    BACKLOG_GROWING,
    BACKLOG_UNREAD,
} Backlog;

static void show_state(Task *task) {
    if (task->state != THREAD_STATE_UNKNOWN)
        task_emit(task, STREAM_SCHED,
                  (Event){ .kind = EVENT_STATE,
                           .ns = task->kernel->drained_ns,
                           .id = task->kernel->is_recording ? task->state : THREAD_STATE_UNKNOWN });
}

static void set_recording(Kernel *kernel, bool is_recording) {
    if (kernel->is_recording == is_recording)
        return;
    kernel->is_recording = is_recording;
    tasks_visit(kernel, show_state);
}

typedef struct Merge {
    size_t *waiting, n_waiting; /* the buffers that have records */
    int64_t until_ns;
    int64_t budget_ns, cpu_end_ns; /* the clock is first read after some records, since it is a system call */
    unsigned n_taken;
    bool is_cut_short;
} Merge;

static bool charge_memory(Kernel *kernel) {
    g_autoptr(GError) error = NULL;
    if (!charge_set(&kernel->tasks_charge, kernel->n_bytes, &error))
        session_stop_soon(kernel->session, error->message, true);
    return !error;
}

static bool may_go_on(Kernel *kernel, Merge *merge) {
    if (++merge->n_taken % RECORDS_PER_CHECK != 0)
        return true;
    int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    merge->cpu_end_ns = merge->cpu_end_ns ?: cpu_ns + merge->budget_ns;
    merge->is_cut_short = !charge_memory(kernel) || cpu_ns >= merge->cpu_end_ns;
    return !merge->is_cut_short;
}

/* Takes records from the buffer with the oldest, until another's turn comes. Returns false if none is due. */
static bool take_oldest(Kernel *kernel, Merge *merge) {
    PerfBuffer *buffers = kernel->feed.buffers;
    size_t best = 0, *waiting = merge->waiting;
    int64_t next_ns = merge->until_ns - 1;
    for (size_t i = 1; i < merge->n_waiting; i++) {
        int64_t ns = buffers[waiting[i]].next.ns, best_ns = buffers[waiting[best]].next.ns;
        next_ns = MIN(next_ns, MAX(ns, best_ns));
        best = ns < best_ns ? i : best;
    }

    PerfBuffer *buffer = &buffers[waiting[best]];
    if (buffer->next.ns >= merge->until_ns)
        return false;
    bool has_more;
    do {
        if (!may_go_on(kernel, merge)) {
            merge->until_ns = buffer->next.ns;
            return false;
        }
        records_take(kernel, waiting[best]);
        perf_buffer_pop(buffer);
    } while ((has_more = perf_buffer_peek(buffer)) && buffer->next.ns <= next_ns);
    if (!has_more)
        waiting[best] = waiting[--merge->n_waiting];
    return true;
}

/*
 * A thread finishes one record before it takes the time for its next. So if the clock is read before the
 * buffers' heads, every record from before that time has all its forerunners in sight, on whichever CPU.
 */
static Backlog drain_for(Kernel *kernel, int64_t budget_ns) {
    if (kernel->is_draining)
        return BACKLOG_SMALL;
    kernel->is_draining = true;
    set_recording(kernel, kernel->session->status.state == PB__SESSION_STATUS__STATE__RUNNING);

    size_t n_buffers = kernel->feed.plan->n_buffers;
    g_autofree size_t *waiting = g_new(size_t, n_buffers);
    Merge merge = { waiting, .until_ns = monotonic_ns(), .budget_ns = budget_ns };
    Backlog backlog = BACKLOG_SMALL;
    for (size_t i = 0; i < n_buffers; i++) {
        PerfBuffer *buffer = &kernel->feed.buffers[i];
        if (perf_buffer_refresh(buffer) > buffer->size / 8)
            backlog = BACKLOG_GROWING;
        if (perf_buffer_peek(buffer))
            waiting[merge.n_waiting++] = i;
    }
    while (merge.n_waiting > 0 && take_oldest(kernel, &merge)) {
    }
    for (size_t i = 0; i < n_buffers; i++)
        perf_buffer_release(&kernel->feed.buffers[i]);

    kernel->drained_ns = MAX(kernel->drained_ns, merge.until_ns);
    kernel->is_draining = false;
    return merge.is_cut_short ? BACKLOG_UNREAD : backlog;
}

static Backlog drain(Kernel *kernel) {
    return drain_for(kernel, LONGEST_DRAIN_NS);
}

void kernel_drain(Session *session) {
    if (session->kernel)
        drain(session->kernel);
}

void kernel_flush(Session *session) {
    Kernel *kernel = session->kernel;
    if (!kernel || kernel->is_draining)
        return;
    drain(kernel);
    records_settle_losses(kernel);
    tasks_visit(kernel, task_flush);
}

static void tidy(Kernel *kernel, Backlog backlog) {
    /* Losses come after the records that are still unread. */
    if (backlog != BACKLOG_UNREAD)
        records_settle_losses(kernel);
    tasks_forget_departed(kernel, kernel->drained_ns - REMEMBER_NS);
    charge_memory(kernel);
    kernel->tidy_at_ns = kernel->drained_ns + TIDY_INTERVAL_NS;
    session_tidy(kernel->session, kernel->drained_ns, false);
}

static void on_timer(void *context) {
    static const int64_t pauses_ns[] = {
        [BACKLOG_SMALL] = CALM_INTERVAL_NS,
        [BACKLOG_GROWING] = BUSY_INTERVAL_NS,
        [BACKLOG_UNREAD] = 0,
    };
    Kernel *kernel = context;
    Backlog backlog = drain_for(kernel, TURN_NS);
    if (kernel->drained_ns >= kernel->tidy_at_ns)
        tidy(kernel, backlog);
    /* With the last target gone, probes would only slow its successors. */
    if (kernel->images.length == 0)
        kernel_close(kernel->session);
    else
        timer_arm(&kernel->timer, kernel->daemon->loop, monotonic_ns() + pauses_ns[backlog]);
}

static void set_summary(Session *session, const char *summary) {
    g_free(session->status.kernel_sources);
    session->status.kernel_sources =
        summary ? g_utf8_make_valid(summary, (gssize)strnlen(summary, 256)) : NULL;
    state_folder_save(session);
}

Kernel *kernel_new(Daemon *daemon, uid_t uid) {
    Kernel *kernel = g_new(Kernel, 1);
    *kernel = (Kernel){
        .daemon = daemon,
        .feed.sender = uid,
        .events_charge = charge_open(daemon->quotas, uid, RESOURCE_PERF_EVENTS),
        .plan_charge = charge_open(daemon->quotas, uid, RESOURCE_NAME_BYTES),
        .tasks_charge = charge_open(daemon->quotas, uid, RESOURCE_NAME_BYTES),
    };
    daemon->n_busy++;
    return kernel;
}

void kernel_start(Kernel *kernel, Session *session) {
    kernel->session = session;
    kernel->timer = (Timer){ .callback = on_timer, .context = kernel };
    session->kernel = kernel;
    set_summary(session, kernel->feed.plan->summary);
    probes_forget_sites(kernel);
    samples_init(kernel);
    tasks_init(kernel);
    rows_share_with_members(kernel);

    /* What is in the buffers is older than the session: it only brings the tasks up to date. */
    Pb__SessionStatus__State state = session->status.state;
    session->status.state = PB__SESSION_STATUS__STATE__WAITING;
    drain(kernel);
    session->status.state = state;
    on_timer(kernel);
}

static void free_closed(void *context) {
    g_autofree Kernel *kernel = context;
    charge_refund(&kernel->events_charge);
    charge_refund(&kernel->plan_charge);
    kernel->daemon->n_busy--;
}

static void close_feed(void *kernel) {
    feed_close(&((Kernel *)kernel)->feed);
}

static void *run_closer(void *context) {
    Kernel *kernel = context;
    close_feed(kernel);
    loop_post(kernel->daemon->loop, free_closed, kernel);
    return NULL;
}

void kernel_discard(Kernel *kernel) {
    pthread_t closer;
    if (thread_start(&closer, "perf-close", run_closer, kernel, NULL))
        pthread_detach(closer);
    else
        worker_submit(kernel->daemon->chore_worker, close_feed, free_closed, kernel);
}

void kernel_close(Session *session) {
    Kernel *kernel = session->kernel;
    if (!kernel)
        return;
    if (drain(kernel) == BACKLOG_UNREAD)
        session_warn(session,
                     "its last kernel events were too many to read; probe less, or sample less often");
    records_settle_losses(kernel);
    set_recording(kernel, false);
    tasks_clear(kernel);

    timer_disarm(&kernel->timer);
    g_clear_pointer(&kernel->function_sites, g_free);
    g_clear_pointer(&kernel->code_files, g_hash_table_unref);
    charge_refund(&kernel->tasks_charge);
    session->kernel = NULL;
    kernel_discard(kernel);
}

static void forget_row(Task *task) {
    probes_abandon(task, task->kernel->drained_ns);
    task_leave_row(task);
    task->image->row.id = 0;
    task->image->has_member = false;
}

void kernel_forget_rows(Session *session) {
    Kernel *kernel = session->kernel;
    if (!kernel)
        return;
    drain(kernel);
    set_recording(kernel, false);
    tasks_forget_departed(kernel, INT64_MAX);
    tasks_visit(kernel, forget_row);
    probes_forget_sites(kernel);
    samples_forget_sites(kernel);
}

void kernel_note_restart(Session *session) {
    if (!session->status.kernel_sources || !session->tables)
        return;
    session_warn(
        session,
        "its kernel events (%s) ended when the daemon was restarted; start a new session to have them again",
        session->status.kernel_sources);
}
