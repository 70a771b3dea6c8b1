/* What each kind of perf record means. */
#include "daemon/source/kernel/sources.h"

/* In an MMAP2 record, by word. */
enum {
    MAP_START = 1,
    MAP_SIZE,
    MAP_OFFSET,
    MAP_INODE = 5,
    MAP_PATH = 8,
};

static void take_mapping(Task *task, const PerfRecord *record) {
    const uint64_t *words = record->words;
    if (record->n_words > MAP_PATH)
        image_replace_mapping(task->kernel, task->image,
                              &(Pb__CodeMapping){ .start = words[MAP_START],
                                                  .size = words[MAP_SIZE],
                                                  .offset = words[MAP_OFFSET],
                                                  .inode = words[MAP_INODE],
                                                  .path = (char *)&words[MAP_PATH] });
}

/* The raw data is the first word: its size, then the point. */
static void take_linked_hit(Task *task, PerfRecord record) {
    const Pb__KernelPlan *plan = task->kernel->feed.plan;
    if (record.n_words == 0 || record.words[0] >> 32 >= plan->n_points)
        return;
    const Pb__ProbePoint *point = plan->points[*record.words++ >> 32];
    record.n_words--;
    probes_take_hit(task, point, &record);
}

static void take_sample(Task *task, const PerfRecord *record) {
    const Feed *feed = &task->kernel->feed;
    const Pb__PerfEvent *event = g_hash_table_lookup(feed->events, &record->event_id);
    if (event && event->carries_point) {
        take_linked_hit(task, *record);
    } else if (event && event->has_point) {
        probes_take_hit(task, feed->plan->points[event->point], record);
    } else if (event) {
        /* A thread that began while the events were being opened may have inherited one and got its own too.
         */
        task->origin = task->origin ?: event->origin;
        if (task->origin == event->origin)
            samples_take(task, record);
    }
}

static ThreadState state_after_switch(uint32_t misc) {
    if (!(misc & PERF_RECORD_MISC_SWITCH_OUT))
        return THREAD_RUNNING;
    return misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? THREAD_PREEMPTED : THREAD_BLOCKED;
}

static void take_task_record(Task *task, const PerfRecord *record) {
    if (record->type == PERF_RECORD_SAMPLE)
        take_sample(task, record);
    else if (record->type == PERF_RECORD_SWITCH)
        task_set_state(task, state_after_switch(record->misc), record->ns);
    else if (record->type == PERF_RECORD_MMAP2)
        take_mapping(task, record);
}

static void lose_calls(Task *task) {
    if (!task->calls || task->calls->len == 0)
        return;
    task_emit(task, STREAM_PROBES, (Event){ .kind = EVENT_GAP });
    probes_abandon(task, 0);
}

static Task *any_task(Kernel *kernel, uint32_t preferred_tid) {
    Image *image = g_queue_peek_tail(&kernel->images);
    return g_hash_table_lookup(kernel->live_tasks, GUINT_TO_POINTER(preferred_tid))
               ?: (image ? g_queue_peek_head(&image->tasks) : NULL);
}

/* The kernel does not say whose records they were. All threads lose track; the last one seen bears the count.
 */
static void count_loss(Kernel *kernel, size_t index, uint64_t n_in_all, int64_t until_ns) {
    const Pb__KernelPlan *plan = kernel->feed.plan;
    PerfBuffer *buffer = &kernel->feed.buffers[index];
    buffer->was_full = false;
    if (n_in_all <= buffer->n_lost_counted)
        return;
    uint64_t n_lost = n_in_all - buffer->n_lost_counted;
    buffer->n_lost_counted = n_in_all;
    int64_t from_ns = MIN(buffer->last_ns ?: until_ns, until_ns);

    Stream stream = plan->sched ? STREAM_SCHED : STREAM_SAMPLES;
    if (plan->buffers[index]->holds_probes) {
        stream = STREAM_PROBES;
        tasks_visit(kernel, lose_calls);
    } else if (plan->sched) {
        g_autoptr(GList) tasks = g_hash_table_get_values(kernel->live_tasks);
        for (GList *link = tasks; link; link = link->next)
            task_set_state(link->data, THREAD_STATE_UNKNOWN, from_ns);
    }
    Task *task = any_task(kernel, buffer->last_tid);
    if (task && kernel->is_recording)
        task_emit(task, stream,
                  (Event){ .kind = EVENT_GAP,
                           .ns = from_ns,
                           .id = until_ns - from_ns,
                           .count = MIN(n_lost, UINT32_MAX) });
}

void records_settle_losses(Kernel *kernel) {
    for (size_t i = 0; i < kernel->feed.plan->n_buffers; i++)
        if (kernel->feed.buffers[i].was_full)
            count_loss(kernel, i, feed_count_lost(&kernel->feed, i), kernel->drained_ns);
}

void records_take(Kernel *kernel, size_t index) {
    PerfBuffer *buffer = &kernel->feed.buffers[index];
    const PerfRecord *record = &buffer->next;
    switch (record->type) {
    case PERF_RECORD_LOST:
        if (record->n_words >= 2)
            count_loss(kernel, index, buffer->n_lost_reported += record->words[1], record->ns);
        return;
    case PERF_RECORD_FORK:
        return tasks_take_fork(kernel, record);
    case PERF_RECORD_COMM:
        return tasks_take_name(kernel, record);
    case PERF_RECORD_EXIT:
        return tasks_take_exit(kernel, record);
    default:
        break;
    }

    /* Probes fire in every process; the other events of a plan that is bound to threads are the targets' own.
     */
    bool is_target = !kernel->feed.plan->sees_all_tasks && !kernel->feed.plan->buffers[index]->holds_probes;
    Task *task =
        tasks_find(kernel, record->pid, record->tid) ?: (is_target ? tasks_adopt(kernel, record) : NULL);
    if (!task)
        return;
    buffer->last_tid = task->tid;
    take_task_record(task, record);
}
