#include "daemon/lib/capture/copy.h"

#include "daemon/lib/capture/chunk_reader.h"

/* One stream of one of the source's threads. */
typedef struct SourceLane {
    bool started;
    bool behind;     /* its events so far were already given by an earlier source */
    bool overlapped; /* it was, so nothing is missing where it takes over */
    uint64_t next_sequence;
} SourceLane;

typedef struct Copy {
    Rewriter *rewriter;
    Capture *capture;
    const Tables *tables;
    CaptureReader *reader;
    SourceLane (*lanes)[N_STREAMS]; /* by thread */
    uint64_t n_repeated;
} Copy;

static void translate_stack(const Copy *copy, OpenSpan *open, uint32_t depth) {
    for (uint32_t i = 0; i < MIN(depth, CHUNK_MAX_FRAMES); i++) {
        open[i].site = rewriter_site(copy->rewriter, open[i].site);
        open[i].begin_ns = rewriter_time(copy->rewriter, open[i].begin_ns);
    }
}

static bool same_stack(const ChunkWriter *writer, const OpenSpan *open, uint32_t depth) {
    for (uint32_t i = 0; writer->depth == depth && i < MIN(depth, CHUNK_MAX_FRAMES); i++)
        if (!open_span_equal(&writer->open[i], &open[i]))
            return false;
    return writer->depth == depth;
}

/* Moves the reader to the first event that the writer has not had. Returns false if there is none. */
static bool catch_up(Copy *copy, SourceLane *lane, const ChunkWriter *writer, ChunkReader *reader,
                     OpenSpan *open, uint32_t *depth) {
    Event event;
    for (ChunkReader ahead = *reader; chunk_reader_next(&ahead, &event); *reader = ahead) {
        if (rewriter_time(copy->rewriter, ahead.cursor_ns) > writer->cursor_ns)
            return true;
        *depth = open_spans_follow(open, *depth, &event);
        copy->n_repeated += event_is_counted(event.kind);
        lane->overlapped = true;
    }
    return false;
}

/* Readies the writer for the chunk's events. Returns false if it has had them all. */
static bool join(Copy *copy, SourceLane *lane, ChunkWriter *writer, const Chunk *chunk, ChunkReader *reader) {
    OpenSpan open[CHUNK_MAX_FRAMES];
    uint32_t depth = chunk->info.depth;
    bool follows = lane->started && chunk->info.sequence == lane->next_sequence;
    if (!chunk_reader_init(reader, chunk, tables_n_sites(copy->tables), open))
        return false;
    lane->behind |= !lane->started && writer->cursor_ns != INT64_MIN;
    lane->started = true;
    lane->next_sequence = chunk->info.sequence + 1;
    if (follows && !lane->behind)
        return true;
    if (lane->behind && !catch_up(copy, lane, writer, reader, open, &depth))
        return false;

    translate_stack(copy, open, depth);
    bool seamless = lane->behind && (lane->overlapped || depth == 0) && same_stack(writer, open, depth);
    if (!seamless)
        chunk_writer_restart(writer, rewriter_time(copy->rewriter, reader->cursor_ns), open, depth);
    lane->behind = false;
    return true;
}

static void copy_chunk(Copy *copy, size_t position) {
    const ChunkInfo *info = &g_array_index(capture_chunks(copy->capture), ChunkEntry, position).info;
    SourceLane *lane = &copy->lanes[info->thread][info->stream];
    ChunkWriter *writer = rewriter_lane(
        copy->rewriter, rewriter_thread(copy->rewriter, info->thread, info->base_ns), info->stream);
    g_autofree Chunk *chunk = capture_reader_read(copy->reader, position);
    if (!chunk) {
        if (rewriter_time(copy->rewriter, info->base_ns) >= writer->cursor_ns)
            rewriter_add(copy->rewriter, writer,
                         &(Event){ EVENT_GAP, .ns = info->base_ns, .id = info->max_ns - info->base_ns,
                                   .count = info->n_events + info->n_lost });
        return;
    }

    ChunkReader reader;
    if (join(copy, lane, writer, chunk, &reader))
        for (Event event; chunk_reader_next(&reader, &event);)
            rewriter_add(copy->rewriter, writer, &event);
    if (reader.malformed) {
        lane->next_sequence--;
        capture_warn(copy->capture, "%s has malformed chunks; the rest of each was skipped",
                     capture_label(copy->capture));
    }
}

static const Thread *any_thread_of(const Tables *tables, uint32_t process) {
    for (uint32_t id = 1; id < tables_n_threads(tables); id++)
        if (tables_thread(tables, id)->process == process)
            return tables_thread(tables, id);
    return NULL;
}

/* Where an earlier source holds the process, a base only tells what its counter reached between the two. */
static void copy_base(Copy *copy, Pb__CounterBase base, uint32_t n_earlier_processes, int64_t covered_ns) {
    Rewriter *rewriter = copy->rewriter;
    const Thread *thread = any_thread_of(copy->tables, base.process);
    base.process = rewriter_process(rewriter, base.process);
    if (base.process >= n_earlier_processes) {
        base.site = rewriter_site(rewriter, base.site);
        base.time_ns = rewriter_time(rewriter, base.time_ns);
        tables_put_counter_base(rewriter_tables(rewriter), &base);
    } else if (thread && rewriter_time(rewriter, base.time_ns) > covered_ns) {
        Value value = base.has_real ? (Value){ VALUE_DOUBLE, .real = base.real }
                                    : (Value){ VALUE_INT, .integer = base.integer };
        ChunkWriter *writer =
            rewriter_lane(rewriter, rewriter_thread(rewriter, thread->id, base.time_ns), STREAM_CLIENT);
        rewriter_add(rewriter, writer,
                     &(Event){ EVENT_COUNTER_SET, true, base.site, base.time_ns, .value = value });
    }
}

uint64_t copy_capture(Rewriter *rewriter, Capture *capture, const Tables *tables, int64_t shift_ns,
                      int64_t covered_ns) {
    g_autofree void *lanes = g_new0(SourceLane, (size_t)tables_n_threads(tables) * N_STREAMS);
    g_autoptr(CaptureReader) reader = capture_reader_new(capture);
    Copy copy = { rewriter, capture, tables, reader, lanes };
    uint32_t n_earlier_processes = tables_n_processes(rewriter_tables(rewriter));
    rewriter_begin_source(rewriter, tables, shift_ns);
    for (uint32_t id = 1; id < tables_n_processes(tables); id++)
        if (tables_process(tables, id)->id)
            rewriter_process(rewriter, id);

    const GPtrArray *bases = tables_counter_bases(tables);
    for (guint i = 0; i < bases->len; i++)
        copy_base(&copy, *(Pb__CounterBase *)bases->pdata[i], n_earlier_processes, covered_ns);

    const GArray *chunks = capture_chunks(capture);
    for (guint i = 0; i < chunks->len; i++) {
        capture_progress("copying", (double)i / chunks->len);
        copy_chunk(&copy, i);
    }
    capture_progress("copying", 1);

    for (uint32_t id = 1; id < tables_n_threads(tables); id++)
        if (tables_thread(tables, id)->id)
            rewriter_thread(rewriter, id, INT64_MIN);
    rewriter_end_source(rewriter);
    return copy.n_repeated;
}
