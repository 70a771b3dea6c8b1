#include "daemon/lib/spans/walk.h"

#include "daemon/lib/spans/builder.h"
#include "daemon/lib/spans/process_events.h"
#include "daemon/lib/spans/seek_plan.h"

/* Positions in the capture's list of chunks, plus one so that 0 means none. */
typedef struct Run {
    uint32_t before;      /* the last chunk that ends before the range */
    uint32_t first, last; /* those to read */
} Run;

typedef struct ThreadPlan {
    Run runs[N_STREAMS];
    uint32_t n_steps;
    bool goes_on; /* after the range */
    bool end_lost;
} ThreadPlan;

typedef struct Step {
    uint32_t position, thread;
    bool skim;
    int64_t watermark_ns; /* holds before this step */
} Step;

typedef struct Walk {
    Capture *capture;
    const Tables *tables;
    const GArray *chunks;
    const Selection *selection;
    SpanSink *sink;
    ThreadPlan *threads; /* by id */
    GArray *steps;
    SeekPlan *plan;
} Walk;

static const ChunkInfo *info_at(const Walk *walk, uint32_t position) {
    return &g_array_index(walk->chunks, ChunkEntry, position).info;
}

/* Until when the spans that a thread left open are known to have stayed so. */
static int64_t open_until(const Tables *tables, uint32_t id) {
    const Thread *thread = tables_thread(tables, id);
    const Process *process = tables_process(tables, thread->process);
    bool died =
        process->ending == PB__PROCESS__ENDING__KILLED || process->ending == PB__PROCESS__ENDING__ABRUPT;
    if (thread->exited && !died)
        return INT64_MIN;
    if (process->has_end_ns)
        return process->end_ns;
    return tables_about(tables)->has_end_ns && !died ? tables_about(tables)->end_ns : INT64_MIN;
}

/*
 * A chunk lists the spans open at its start, so one after the range still tells what enclosed it. The one
 * before the range holds the scheduler's state, and often the arguments of the enclosing spans.
 */
static void extend_run(Run *run, const ChunkInfo *info, uint32_t number, const Selection *selection) {
    if (!run->first && info->max_ns < selection->from_ns) {
        run->before = number;
    } else if (!run->first) {
        bool depends = info->depth > 0 || info->stream == STREAM_SCHED;
        run->first = depends && run->before ? run->before : number;
        run->last = depends || info->min_ns <= selection->to_ns ? number : 0;
    } else if (info->min_ns <= selection->to_ns) {
        run->last = number;
    }
}

static void choose_runs(Walk *walk) {
    for (uint32_t i = 0; i < walk->chunks->len; i++) {
        const ChunkInfo *info = info_at(walk, i);
        if (walk->selection->threads[info->thread])
            extend_run(&walk->threads[info->thread].runs[info->stream], info, i + 1, walk->selection);
    }

    for (uint32_t id = 1; id < tables_n_threads(walk->tables); id++) {
        Run *runs = walk->threads[id].runs;
        bool lives_on = open_until(walk->tables, id) >= walk->selection->from_ns;
        for (int stream = 0; stream < N_STREAMS; stream++)
            lives_on |= runs[stream].first != 0;
        for (int stream = 0; lives_on && stream < N_STREAMS; stream++)
            if (!runs[stream].first)
                runs[stream].first = runs[stream].last = runs[stream].before;
    }
}

static bool wants_threads(const SpanSink *sink) {
    return !sink->async_only || sink->mark || sink->flow || sink->counter_add || sink->gap || sink->state ||
           sink->sample;
}

static bool has_process_events(const Walk *walk, const ChunkInfo *info) {
    return info->kinds & process_event_kinds(walk->sink);
}

/* Counters and async spans depend on every earlier event of theirs, in whichever thread of the process. */
static bool needs_skimming(const Walk *walk, const ChunkInfo *info) {
    const Process *process = tables_process(walk->tables, tables_thread(walk->tables, info->thread)->process);
    return has_process_events(walk, info) && info->min_ns <= walk->selection->to_ns &&
           walk->selection->processes[process->id];
}

static int compare_threads(const void *left, const void *right) {
    const Step *a = left, *b = right;
    return (a->thread > b->thread) - (a->thread < b->thread);
}

/* An explicit time may lie before its chunk's base, and a counter or async span has to wait for it. */
static void set_watermarks(Walk *walk) {
    int64_t earliest_ns = INT64_MAX;
    for (guint i = walk->steps->len; i-- > 0;) {
        Step *step = &g_array_index(walk->steps, Step, i);
        const ChunkInfo *info = info_at(walk, step->position);
        if (has_process_events(walk, info))
            earliest_ns = MIN(earliest_ns, info->min_ns);
        step->watermark_ns = MIN(earliest_ns, info->base_ns);
    }
}

static void choose_steps(Walk *walk) {
    for (uint32_t i = 0; i < walk->chunks->len; i++) {
        const ChunkInfo *info = info_at(walk, i);
        ThreadPlan *thread = &walk->threads[info->thread];
        const Run *run = &thread->runs[info->stream];
        bool whole = run->first <= i + 1 && i + 1 <= run->last && wants_threads(walk->sink);
        thread->goes_on |= info->base_ns > walk->selection->to_ns;
        if (whole || needs_skimming(walk, info)) {
            g_array_append_val(walk->steps, ((Step){ i, info->thread, !whole }));
            thread->n_steps++;
        }
    }
    set_watermarks(walk);
    if (walk->sink->by_thread)
        g_array_sort(walk->steps, compare_threads);
}

static void end_thread(const Walk *walk, Builder *builder, uint32_t id) {
    const ThreadPlan *thread = &walk->threads[id];
    if (thread->end_lost)
        builder_end_thread(builder, id);
    else
        builder_end_thread_at(builder, id,
                              thread->goes_on ? walk->selection->to_ns + 1 : open_until(walk->tables, id));
}

static void take_step(Walk *walk, Builder *builder, const Step *step) {
    builder_advance(builder, step->watermark_ns);
    g_autofree Chunk *chunk = step->skim ? seek_plan_summary(walk->plan, step->position) : NULL;
    chunk = chunk ?: capture_read_chunk(walk->capture, step->position);
    if (chunk)
        (step->skim ? builder_skim_chunk : builder_add_chunk)(builder, chunk);
    else if (!step->skim)
        builder_lose_chunk(builder, info_at(walk, step->position));

    ThreadPlan *thread = &walk->threads[step->thread];
    thread->end_lost = !chunk;
    if (--thread->n_steps == 0)
        end_thread(walk, builder, step->thread);
}

static void take_steps(Walk *walk) {
    CaptureSummary summary = capture_summary(walk->capture);
    g_autoptr(Builder) builder = builder_new(walk->tables, walk->sink);
    builder_start_counters(builder, summary.begin_ns);
    builder_ignore_before(builder, walk->selection->from_ns);

    for (guint i = 0; i < walk->steps->len && !walk->sink->stop; i++) {
        capture_progress("reading", (double)i / walk->steps->len);
        take_step(walk, builder, &g_array_index(walk->steps, Step, i));
    }
    capture_progress("reading", 1);

    if (!walk->sink->stop)
        builder_advance(builder, summary.end_ns);
    builder_finish(builder);
    if (builder_met_malformed(builder))
        capture_warn(
            walk->capture,
            "%s has chunks that are malformed or nested too deeply (--max-open-spans); the rest of each was skipped",
            capture_label(walk->capture));
}

void walk_chunks(Capture *capture, const Selection *selection, SpanSink *sink) {
    g_autofree ThreadPlan *threads = g_new0(ThreadPlan, tables_n_threads(capture_tables(capture)));
    g_autoptr(GArray) steps = g_array_new(false, false, sizeof(Step));
    g_autoptr(SeekPlan) plan = seek_plan_new(capture, selection->from_ns);
    Walk walk = { capture, capture_tables(capture), capture_chunks(capture), selection, sink, threads, steps,
                  plan };
    choose_runs(&walk);
    choose_steps(&walk);
    take_steps(&walk);
}
