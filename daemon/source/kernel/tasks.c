/* Follows the targets' processes and threads through forks, execs and exits. */
#include "daemon/source/kernel/sources.h"

#define LATER_CHILDREN "in their later children"

static Image *image_new(Kernel *kernel, const Process *row, const char *name) {
    Image *image = g_new(Image, 1);
    *image = (Image){ .row = *row, .link.data = image };
    g_strlcpy(image->name, name, sizeof(image->name));
    image->row.id = 0;
    image->row.name = image->name;
    image->row.has_ending = image->row.has_end_ns = false;
    g_queue_push_tail_link(&kernel->images, &image->link);
    g_hash_table_insert(kernel->live_images, GUINT_TO_POINTER(row->pid), image);
    kernel->n_bytes += sizeof(Image);
    return image;
}

static gboolean shares_unit(G_GNUC_UNUSED void *pid, void *image, void *row) {
    const Process *first = &((Image *)image)->row, *second = row;
    return g_str_equal(first->unit, second->unit) && g_str_equal(first->user_unit, second->user_unit);
}

/* The session goes on to the next process of a unit or a name, but only tracedctl can open events on it. */
static void warn_if_last(Kernel *kernel, Process *row) {
    const SessionSpec *spec = &kernel->session->spec;
    const char *unit = spec->user_units && *row->user_unit ? row->user_unit : spec->units ? row->unit : "";
    if (*unit ? g_hash_table_find(kernel->live_images, shares_unit, row) != NULL
              : g_hash_table_size(kernel->live_images) > 0 || !(spec->names || spec->all))
        return;
    session_warn(kernel->session,
                 "its kernel events (%s) ended with the last process of %.256s and do not follow a restart; "
                 "start a new session to have them again",
                 kernel->session->status.kernel_sources, *unit ? unit : "those that it began with");
}

static void task_end(Task *task, int64_t ns, Pb__Process__Ending ending) {
    Kernel *kernel = task->kernel;
    Image *image = task->image;
    probes_abandon(task, ns);
    task_set_state(task, THREAD_STATE_UNKNOWN, ns);
    task_flush(task);
    task->end_ns = MAX(ns, 1);
    if (task->row)
        task_note_row(task);
    g_hash_table_remove(kernel->live_tasks, GUINT_TO_POINTER(task->tid));
    g_queue_push_tail(&kernel->departed, task);
    if (--image->n_live_tasks > 0)
        return;

    PB_SET(&image->row, ending, ending);
    PB_SET(&image->row, end_ns, ns);
    if (image->row.id)
        image_note_row(kernel, image);
    image_clear_mappings(kernel, image);
    if (g_hash_table_lookup(kernel->live_images, GUINT_TO_POINTER(image->row.pid)) == image)
        g_hash_table_remove(kernel->live_images, GUINT_TO_POINTER(image->row.pid));
    if (ending == PB__PROCESS__ENDING__EXITED && !kernel->feed.plan->is_for_command)
        warn_if_last(kernel, &image->row);
}

static void image_end(Image *image, int64_t ns, Pb__Process__Ending ending) {
    for (GList *link = image ? image->tasks.head : NULL; link; link = link->next)
        if (!((Task *)link->data)->end_ns)
            task_end(link->data, ns, ending);
}

static Task *task_new(Kernel *kernel, Image *image, uint32_t tid, const char *name) {
    Task *task = g_new(Task, 1);
    *task = (Task){ kernel, image, tid, .state = THREAD_STATE_UNKNOWN, .link.data = task };
    g_strlcpy(task->name, name, sizeof(task->name));
    g_queue_push_tail_link(&image->tasks, &task->link);
    image->n_live_tasks++;

    /* The exit of the tid's last owner was lost. */
    Task *former = g_hash_table_lookup(kernel->live_tasks, GUINT_TO_POINTER(tid));
    if (former)
        task_end(former, kernel->drained_ns, PB__PROCESS__ENDING__EXITED);
    g_hash_table_insert(kernel->live_tasks, GUINT_TO_POINTER(tid), task);
    kernel->n_bytes += sizeof(Task);
    return task;
}

static void task_free(Task *task) {
    Kernel *kernel = task->kernel;
    Image *image = task->image;
    task_leave_row(task);
    g_queue_unlink(&image->tasks, &task->link);
    g_clear_pointer(&task->calls, g_array_unref);
    g_free(task);
    kernel->n_bytes -= sizeof(Task);
    if (image->tasks.length > 0)
        return;
    image_clear_mappings(kernel, image);
    g_queue_unlink(&kernel->images, &image->link);
    g_free(image);
    kernel->n_bytes -= sizeof(Image);
}

static void add_target(Kernel *kernel, const Pb__TargetProcess *target) {
    Image *image = image_new(kernel, target->row, target->row->name);
    for (size_t i = 0; i < target->n_mappings; i++)
        image_add_mapping(kernel, image, target->mappings[i]);
    for (size_t i = 0; i < target->n_threads; i++) {
        const Pb__TargetThread *thread = target->threads[i];
        Task *task = task_new(kernel, image, thread->tid, thread->name);
        task->inner_tid = thread->inner_tid;
        if (kernel->feed.plan->sched && thread->has_is_running)
            task->state = thread->is_running ? THREAD_RUNNING : THREAD_BLOCKED;
    }
}

static void warn_if_confined(Kernel *kernel, const char *calls) {
    if (kernel->feed.plan->is_confined)
        session_warn(kernel->session,
                     "its probes are confined to the processes that it began with, so calls %s are missing; "
                     "'--probe-confine never' records them",
                     calls);
}

void tasks_init(Kernel *kernel) {
    if (kernel->feed.plan->misses_process)
        warn_if_confined(kernel, LATER_CHILDREN);
    kernel->live_images = g_hash_table_new(NULL, NULL);
    kernel->live_tasks = g_hash_table_new(NULL, NULL);
    kernel->tasks_by_row = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < kernel->feed.plan->n_processes; i++)
        if (kernel->feed.plan->processes[i]->n_threads > 0)
            add_target(kernel, kernel->feed.plan->processes[i]);
}

void tasks_clear(Kernel *kernel) {
    g_queue_clear(&kernel->departed);
    for (Image *image; (image = g_queue_peek_head(&kernel->images));)
        task_free(g_queue_peek_head(&image->tasks));
    g_hash_table_unref(kernel->live_images);
    g_hash_table_unref(kernel->live_tasks);
    g_hash_table_unref(kernel->tasks_by_row);
}

void tasks_forget_departed(Kernel *kernel, int64_t before_ns) {
    for (Task *task; (task = g_queue_peek_head(&kernel->departed)) && task->end_ns < before_ns;)
        task_free(g_queue_pop_head(&kernel->departed));
}

void tasks_visit(Kernel *kernel, void (*visit)(Task *task)) {
    for (GList *image = kernel->images.head; image; image = image->next)
        for (GList *task = ((Image *)image->data)->tasks.head; task; task = task->next)
            visit(task->data);
}

static Task *live_task(const Kernel *kernel, uint32_t pid, uint32_t tid) {
    Task *task = g_hash_table_lookup(kernel->live_tasks, GUINT_TO_POINTER(tid));
    return task && task->image->row.pid == pid ? task : NULL;
}

/* A dying thread is switched out once more after its exit, when its ids may read as -1. */
static bool is_dying(const Kernel *kernel, uint32_t pid, uint32_t tid) {
    if ((int32_t)pid <= 0 || (int32_t)tid <= 0)
        return true;
    for (GList *link = kernel->departed.tail; link; link = link->prev)
        if (((Task *)link->data)->tid == tid)
            return true;
    return false;
}

Task *tasks_find(Kernel *kernel, uint32_t pid, uint32_t tid) {
    Task *task = live_task(kernel, pid, tid);
    Image *image = task ? NULL : g_hash_table_lookup(kernel->live_images, GUINT_TO_POINTER(pid));
    return image && !is_dying(kernel, pid, tid) ? task_new(kernel, image, tid, image->name) : task;
}

Task *tasks_adopt(Kernel *kernel, const PerfRecord *record) {
    if (is_dying(kernel, record->pid, record->tid))
        return NULL;
    Process row = PB__PROCESS__INIT;
    row.pid = record->pid;
    return task_new(kernel, image_new(kernel, &row, ""), record->tid, "");
}

static Image *fork_image(Kernel *kernel, const Task *parent, uint32_t pid) {
    warn_if_confined(kernel, LATER_CHILDREN);
    Process row = parent->image->row;
    PB_SET(&row, parent_pid, row.pid);
    row.pid = pid;
    row.has_identity = row.has_inner_pid = false;
    Image *image = image_new(kernel, &row, parent->name);
    image_copy_mappings(kernel, image, parent->image);
    return image;
}

void tasks_take_fork(Kernel *kernel, const PerfRecord *record) {
    if (record->n_words < 2)
        return;
    uint32_t pid = (uint32_t)record->words[0], tid = (uint32_t)record->words[1];
    Task *parent = tasks_find(kernel, record->pid, record->tid);
    /* One that began while the events were being opened is in the plan already. */
    if (!parent || live_task(kernel, pid, tid))
        return;
    Image *image = pid == record->pid ? parent->image : fork_image(kernel, parent, pid);
    task_set_state(task_new(kernel, image, tid, parent->name), THREAD_PREEMPTED, record->ns);
}

static void take_exec(Kernel *kernel, const PerfRecord *record, const char *name) {
    Image *former = g_hash_table_lookup(kernel->live_images, GUINT_TO_POINTER(record->pid));
    if (!former)
        return;
    /* Confined probes are bound to the main thread, which an exec on another thread ends first. */
    if (!live_task(kernel, record->pid, record->pid))
        warn_if_confined(kernel, "after an exec outside the main thread");
    Process row = former->row;
    row.n_command = 0;
    row.has_identity = false;
    image_end(former, record->ns, PB__PROCESS__ENDING__REPLACED);
    task_set_state(task_new(kernel, image_new(kernel, &row, name), record->tid, name), THREAD_RUNNING,
                   record->ns);
}

void tasks_take_name(Kernel *kernel, const PerfRecord *record) {
    if (record->n_words < 2)
        return;
    const char *name = (const char *)&record->words[1];
    if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
        return take_exec(kernel, record, name);

    Task *task = tasks_find(kernel, (uint32_t)record->words[0], record->words[0] >> 32);
    if (!task)
        return;
    g_strlcpy(task->name, name, sizeof(task->name));
    if (task->row)
        task_note_row(task);
}

void tasks_take_exit(Kernel *kernel, const PerfRecord *record) {
    Task *task = live_task(kernel, record->pid, record->tid);
    if (task)
        task_end(task, record->ns, PB__PROCESS__ENDING__EXITED);
}
