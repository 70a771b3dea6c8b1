/* The rows and chunks of images and tasks. Those of a process that uses the library are its member's and
 * taps'. */
#include "daemon/source/kernel/kernel.h"
#include "daemon/source/kernel/sources.h"
#include "daemon/source/ring/thread_recorder.h"

void image_note_row(Kernel *kernel, Image *image) {
    Session *session = kernel->session;
    if (image->has_member)
        return;
    PB_SET(&session->status, n_processes, session->status.n_processes + !image->row.id);
    image->row.id = tables_put_process(session->tables, &image->row);
    session_note_units(session, &image->row);
}

static uint32_t streams_of(const Pb__KernelPlan *plan) {
    return 1U << STREAM_CLIENT | (plan->n_points > 0) << STREAM_PROBES | (plan->sched != 0) << STREAM_SCHED |
           (plan->sample_period_ns > 0) << STREAM_SAMPLES;
}

void task_note_row(Task *task) {
    Kernel *kernel = task->kernel;
    Tables *tables = kernel->session->tables;
    if (!task->image->row.id)
        image_note_row(kernel, task->image);

    Thread row = task->row ? *tables_thread(tables, task->row) : (Thread)PB__THREAD__INIT;
    PB_SET(&row, streams, row.streams | streams_of(kernel->feed.plan));
    if (!task->has_tap) {
        row.process = task->image->row.id;
        row.tid = task->tid;
        row.name = task->name;
        PB_SET(&row, exited, task->end_ns != 0);
        if (task->inner_tid)
            PB_SET(&row, inner_tid, task->inner_tid);
    }
    task->row = tables_put_thread(tables, &row);
    g_hash_table_insert(kernel->tasks_by_row, GUINT_TO_POINTER(task->row), task);
    session_count_names(kernel->session);
}

static void on_chunk(void *session, Chunk *chunk) {
    session_add_chunk(session, chunk);
}

static ChunkWriter *open_writer(Task *task, Stream stream) {
    if (!task->row)
        task_note_row(task);
    ChunkWriter *writer = task->writers[stream] = g_new(ChunkWriter, 1);
    chunk_writer_init(writer, task->row, stream, on_chunk, task->kernel->session);
    task->kernel->n_bytes += sizeof(ChunkWriter);
    return writer;
}

void task_emit(Task *task, Stream stream, Event event) {
    Session *session = task->kernel->session;
    if (session->n_events_left == 0)
        return;
    ChunkWriter *writer = task->writers[stream];
    if (!writer) {
        event.ns = event.ns ?: task->kernel->drained_ns;
        writer = open_writer(task, stream);
    }
    event.ns = MAX(event.ns, writer->cursor_ns);
    chunk_writer_add(writer, &event);
    session_count_events(session, event_is_counted(event.kind));
}

void task_set_state(Task *task, ThreadState state, int64_t ns) {
    if (!task->kernel->feed.plan->sched || task->state == state)
        return;
    task->state = state;
    if (task->kernel->is_recording)
        task_emit(task, STREAM_SCHED, (Event){ .kind = EVENT_STATE, .ns = ns, .id = state });
}

void task_flush(Task *task) {
    for (int stream = 0; stream < N_STREAMS; stream++)
        if (task->writers[stream])
            chunk_writer_flush(task->writers[stream]);
}

void task_leave_row(Task *task) {
    Kernel *kernel = task->kernel;
    task_flush(task);
    for (int stream = 0; stream < N_STREAMS; stream++) {
        kernel->n_bytes -= task->writers[stream] ? sizeof(ChunkWriter) : 0;
        g_clear_pointer(&task->writers[stream], g_free);
    }
    if (task->row && !task->has_tap)
        session_end_thread(kernel->session, task->row);
    g_hash_table_remove(kernel->tasks_by_row, GUINT_TO_POINTER(task->row));
    task->row = 0;
    task->has_tap = false;
}

/* By the time that a hello is read, its process may have gone on to another image. */
static Image *image_of_client(const Kernel *kernel, const Client *client) {
    Image *latest = NULL;
    for (GList *link = kernel->images.tail; link; link = link->prev) {
        Image *image = link->data;
        if (image->row.pid != client->peer.pid || image->has_member)
            continue;
        if (g_str_equal(image->name, client->name))
            return image;
        latest = latest ?: image;
    }
    return latest;
}

uint32_t kernel_share_process(const Member *member) {
    Kernel *kernel = member->session->kernel;
    kernel_drain(member->session);
    Image *image = kernel ? image_of_client(kernel, member->client) : NULL;
    if (!image)
        return member->process;
    if (member->process)
        image->row.id = member->process;
    else if (!image->row.id)
        image_note_row(kernel, image);
    image->has_member = true;
    return image->row.id;
}

static Task *task_of_ring(const Kernel *kernel, const Member *member, const Ring *ring) {
    /* In another PID namespace, a ring has its inner id for both until /proc has been read. */
    bool knows_tid =
        member->client->hello.pid == (uint32_t)member->client->peer.pid || ring->host_tid != ring->tid;
    for (GList *image = kernel->images.tail; image; image = image->prev) {
        if (((Image *)image->data)->row.id != member->process)
            continue;
        for (GList *link = ((Image *)image->data)->tasks.tail; link; link = link->prev) {
            Task *task = link->data;
            if (knows_tid ? task->tid == ring->host_tid : task->inner_tid == ring->tid)
                return task;
        }
    }
    return NULL;
}

uint32_t kernel_share_thread(const Tap *tap) {
    Session *session = tap->member->session;
    uint32_t row = tap->writer.info.thread;
    if (!session->kernel || !tap->ring ||
        g_hash_table_contains(session->kernel->tasks_by_row, GUINT_TO_POINTER(row)))
        return row;
    kernel_drain(session);
    Task *task = task_of_ring(session->kernel, tap->member, tap->ring);
    if (!task || task->has_tap)
        return row;
    if (row) {
        probes_abandon(task, session->kernel->drained_ns);
        task_leave_row(task);
        task->row = row;
    }
    task_note_row(task);
    task->has_tap = true;
    return task->row;
}

void rows_share_with_members(Kernel *kernel) {
    /* A drain would make rows for those that are about to get their members'. */
    kernel->is_draining = true;
    g_autoptr(GList) members = g_hash_table_get_keys(kernel->session->members);
    for (GList *link = members; link; link = link->next) {
        Member *member = link->data;
        kernel_share_process(member);
        for (GList *tap = member->taps.head; tap; tap = tap->next)
            tap_note_thread(tap->data);
    }
    kernel->is_draining = false;
}

bool kernel_keeps_thread(Session *session, uint32_t thread) {
    Task *task =
        session->kernel ? g_hash_table_lookup(session->kernel->tasks_by_row, GUINT_TO_POINTER(thread)) : NULL;
    if (task)
        task->has_tap = false;
    return task;
}

void kernel_mark_rows(const Session *session, bool *threads, bool *processes) {
    for (GList *link = session->kernel ? session->kernel->images.head : NULL; link; link = link->next) {
        const Image *image = link->data;
        processes[image->row.id] = true;
        for (GList *task = image->tasks.head; task; task = task->next)
            threads[((Task *)task->data)->row] = true;
    }
}
