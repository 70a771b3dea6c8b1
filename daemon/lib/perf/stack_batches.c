#include "daemon/lib/perf/stack_batches.h"

#include "daemon/lib/capture/stacks.h"
#include "daemon/lib/perf/threads.h"

typedef struct FrameRow {
    uint32_t id; /* This is 0 until the frame has been interned. */
    bool passes_filter;
} FrameRow;

/* The ids last for one call only, since the session may forget rows between calls. */
typedef struct Taking {
    PerfDecoder *decoder;
    const Pb__StackBatch *batch;
    FrameRow *rows;
} Taking;

bool stack_batch_is_sound(const Pb__StackBatch *batch) {
    bool sound = true;
    for (size_t i = 0; i < batch->n_frames; i++)
        sound &= batch->frames[i]->mapping <= batch->n_mappings &&
                 (unsigned)batch->frames[i]->kind <= PB__STACK_FRAME__KIND__PYTHON;
    for (size_t i = 0; i < batch->n_events; i++) {
        const Pb__StackEvent *event = batch->events[i];
        sound &= event->n_frames < STACK_MAX_DEPTH && event->length_ns >= 0;
        for (size_t j = 0; j < event->n_frames; j++)
            sound &= event->frames[j] < batch->n_frames;
    }
    return sound;
}

/* A function's category is the name of its file of code, so that --category can choose a library. */
static FrameRow intern_frame(const Taking *taking, const Pb__BatchFrame *frame) {
    static char *const categories[] = { "", "kernel", "jit", "python" };
    Tables *tables = taking->decoder->tables;
    const MappedFile *mapping = frame->mapping ? taking->batch->mappings[frame->mapping - 1] : NULL;
    Site site = PB__SITE__INIT;
    site.kind = PB__SITE__KIND__FRAME;
    site.name = frame->function;
    site.category = mapping ? basename(mapping->path) : categories[frame->kind];
    site.file = mapping ? mapping->path : (frame->file ?: "");

    StackFrame row = PB__STACK_FRAME__INIT;
    row.function = tables_intern_site(tables, &site);
    row.mapping = mapping ? tables_intern_mapping(tables, mapping) : 0;
    row.offset = frame->offset;
    row.file = frame->file ?: "";
    row.line = frame->line;
    row.kind = frame->kind;
    row.inlined = frame->inlined;
    row.needs_name = frame->needs_name;
    const Filter *filter = taking->decoder->filter;
    return (FrameRow){ tables_intern_frame(tables, &row),
                       filter_keeps_all(filter) || filter_keeps(filter, tables_site(tables, row.function)) };
}

/* A cut stack starts with this frame, so that no output passes its outermost function off as a thread's root.
 */
static uint32_t intern_cut_mark(const Taking *taking) {
    Pb__BatchFrame mark = PB__BATCH_FRAME__INIT;
    mark.function = "[cut]";
    return intern_frame(taking, &mark).id;
}

/* Returns 0 if the stack is empty, or if the session's filter keeps none of its functions. */
static uint32_t intern_stack(const Taking *taking, const Pb__StackEvent *event) {
    Backtrace frames;
    frames.depth = event->n_frames + event->cut;
    frames.is_cut = event->cut;
    if (event->cut)
        frames.ids[0] = intern_cut_mark(taking);
    bool is_kept = false;
    for (size_t i = 0; i < event->n_frames; i++) {
        FrameRow *row = &taking->rows[event->frames[i]];
        if (!row->id)
            *row = intern_frame(taking, taking->batch->frames[event->frames[i]]);
        frames.ids[frames.depth - 1 - i] = row->id;
        is_kept |= row->passes_filter;
    }
    return is_kept ? stack_intern(taking->decoder->tables, &frames) : 0;
}

static uint32_t intern_system_call(Tables *tables, char *name) {
    Site site = PB__SITE__INIT;
    site.kind = PB__SITE__KIND__SYSTEM_CALL;
    site.name = name;
    return name ? tables_intern_site(tables, &site) : 0;
}

/* A wait explains the thread's latest state. Without --sched there is none, so the wait brings its own. */
static void take_wait(const Taking *taking, PerfThread *thread, const Pb__StackEvent *event, int64_t from_ns,
                      int64_t until_ns) {
    bool has_states = taking->decoder->plan->sched;
    const ChunkWriter *writer = thread->writers[STREAM_SCHED];
    if (has_states && (thread->state != THREAD_BLOCKED || !writer || writer->cursor_ns > until_ns))
        return;
    Event wait = { .kind = EVENT_WAIT,
                   .id = event->reason,
                   .stack = intern_stack(taking, event),
                   .site = intern_system_call(taking->decoder->tables, event->system_call),
                   .value = { VALUE_STRING, strnlen(event->object ?: "", PATH_MAX),
                              .bytes = event->object ?: "" } };
    thread->process->has_waits = true;
    taking->decoder->handlers->thread_changed(thread);
    if (!has_states)
        perf_thread_emit(thread, STREAM_SCHED,
                         (Event){ .kind = EVENT_STATE, .ns = from_ns, .id = THREAD_BLOCKED });
    perf_thread_emit(thread, STREAM_SCHED, wait);
    if (!has_states)
        perf_thread_emit(thread, STREAM_SCHED,
                         (Event){ .kind = EVENT_STATE, .ns = until_ns, .id = THREAD_STATE_UNKNOWN });
}

static void take_event(const Taking *taking, const Pb__StackEvent *event, const RecordedTime *time) {
    int64_t ns = CLAMP(time_clamp(event->ns) + time->clock_offset_ns, 1, taking->decoder->read_ns);
    int64_t from_ns = MAX(ns, time->from_ns),
            until_ns = MIN(time_after(ns, event->length_ns), time->until_ns);
    PerfThread *thread = perf_threads_find_at(taking->decoder, event->pid, event->tid, ns);
    if (thread && event->thread_name)
        perf_thread_set_own_name(thread, event->thread_name);
    bool is_sample = event->kind == PB__STACK_EVENT__KIND__SAMPLE;
    if (from_ns > until_ns || (is_sample && ns < time->from_ns))
        return;

    /* A sample whose thread has been forgotten cannot be kept, so it is counted. */
    if (event->kind == PB__STACK_EVENT__KIND__LOSS || (is_sample && !thread)) {
        Event gap = { .kind = EVENT_GAP,
                      .ns = from_ns,
                      .id = until_ns - from_ns,
                      .count = is_sample ? 1 : MIN(event->n_lost, UINT32_MAX) };
        if ((thread = thread ?: perf_threads_any(taking->decoder, event->pid)))
            perf_thread_emit(thread, STREAM_SAMPLES, gap);
    } else if (is_sample) {
        Event sample = { .kind = EVENT_SAMPLE,
                         .ns = ns,
                         .id = event->length_ns,
                         .value = { VALUE_UINT, .natural = intern_stack(taking, event) } };
        if (sample.value.natural)
            perf_thread_emit(thread, STREAM_SAMPLES, sample);
    } else if (thread) {
        take_wait(taking, thread, event, from_ns, MIN(until_ns, taking->decoder->read_ns));
    }
}

bool stack_batch_take(PerfDecoder *decoder, OpenBatch *batch, const RecordedTime *time, size_t max_frames) {
    const Pb__StackBatch *message = batch->message;
    g_autofree FrameRow *rows = g_new0(FrameRow, message->n_frames);
    Taking taking = { decoder, message, rows };
    for (size_t n_frames = 0; batch->n_taken < message->n_events && n_frames < max_frames; batch->n_taken++) {
        if (decoder->n_events_left > 0)
            take_event(&taking, message->events[batch->n_taken], time);
        n_frames += 1 + message->events[batch->n_taken]->n_frames;
    }
    return batch->n_taken == message->n_events;
}
