#include "tests/unit/support/fakes.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/lib/base/units.h"
#include "daemon/runtime/log.h"

Runtime *test_runtime;

int runtime_setup(G_GNUC_UNUSED void **state) {
    signal(SIGPIPE, SIG_IGN);
    log_open(LOG_CRIT);
    DaemonSettings settings = daemon_settings_default();
    settings.loop = LOOP_EPOLL;
    settings.state_dir = g_dir_make_tmp("traced-unit-XXXXXX", NULL);
    test_runtime = runtime_new(&settings, NULL);
    return test_runtime ? 0 : -1;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status, G_GNUC_UNUSED int kind,
                        G_GNUC_UNUSED struct FTW *walk) {
    return remove(path);
}

int runtime_teardown(G_GNUC_UNUSED void **state) {
    g_autofree char *folder = test_runtime->settings.state_dir;
    bool is_clean = runtime_wait_for_holds(test_runtime, 20 * NS_PER_S) && runtime_free(test_runtime);
    log_close();
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return is_clean ? 0 : -1;
}

/* No chain of posted calls and timers in a session is as long as this. */
#define N_PENDING_TURNS 20

void run_pending(void) {
    for (int i = 0; i < N_PENDING_TURNS; i++) {
        bool has_run = false;
        loop_post(test_runtime->loop, set_flag, &has_run);
        loop_turn_until(test_runtime->loop, &has_run);
    }
}

Session *open_session(const char *options) {
    g_autofree char *text = g_strconcat("all ", options, NULL);
    g_auto(GStrv) pairs = g_strsplit(g_strstrip(text), " ", -1);
    g_autoptr(GError) error = NULL;
    Session *session = session_new(test_runtime, getuid(), "test", pairs, g_strv_length(pairs), &error);
    g_assert_no_error(error);
    session_open(session);
    return session;
}

void discard_session(Session *session) {
    session_delete(session);
    session_unref(session);
}

static void sync_source(Source *base, Latch *latch) {
    FakeSource *source = (FakeSource *)base;
    if (source->is_stalled)
        g_queue_push_tail(&source->latches, latch_ref(latch));
}

void fake_source_release(FakeSource *source) {
    source->is_stalled = false;
    g_queue_clear_full(&source->latches, latch_release);
}

static void flush_source(Source *base) {
    for (GList *link = ((FakeSource *)base)->threads.head; link; link = link->next)
        chunk_writer_flush(&((FakeThread *)link->data)->writer);
}

static void visit_open_spans(Source *base, WriterVisitor *visit, void *context) {
    for (GList *link = ((FakeSource *)base)->threads.head; link; link = link->next)
        visit(context, &((FakeThread *)link->data)->writer);
}

static void set_recording(Source *base, bool is_recording) {
    ((FakeSource *)base)->is_recording = is_recording;
}

static void end_threads(FakeSource *source) {
    while (source->threads.head)
        fake_thread_end(source->threads.head->data);
}

static void reset_source(Source *base) {
    FakeSource *source = (FakeSource *)base;
    end_threads(source);
    source->is_recording = false;
    source->n_resets++;
}

static void close_source(Source *base) {
    FakeSource *source = (FakeSource *)base;
    end_threads(source);
    process_row_release(source->process, CLAIMANT_CLIENT);
    fake_source_release(source);
    source->is_closed = true;
}

static Process fake_process(void) {
    Process process = PB__PROCESS__INIT;
    process.pid = 100;
    process.name = "fake";
    return process;
}

void fake_source_add(FakeSource *source, Session *session) {
    static const SourceOps ops = { .sync = sync_source,
                                   .flush = flush_source,
                                   .open_spans = visit_open_spans,
                                   .set_recording = set_recording,
                                   .reset = reset_source,
                                   .close = close_source };
    Channel *channel = session_channel(session);
    Process process = fake_process();
    *source =
        (FakeSource){ { &ops }, channel, process_row_claim(&channel->identities, CLAIMANT_CLIENT, &process) };
    session_add_source(session, &source->source);
}

FakeThread *fake_thread_new(FakeSource *source, uint32_t tid) {
    Process process = fake_process();
    process_row_describe(source->process, CLAIMANT_CLIENT, &process);
    FakeThread *thread = g_new(FakeThread, 1);
    thread->source = source;
    thread->row = thread_row_claim(source->process, CLAIMANT_CLIENT, tid, tid);
    thread_row_describe(thread->row, CLAIMANT_CLIENT, "thread", false);
    chunk_writer_init(&thread->writer, thread->row->id, STREAM_CLIENT, channel_add_chunk, source->channel);
    g_queue_push_tail(&source->threads, thread);
    return thread;
}

void fake_thread_end(FakeThread *thread) {
    chunk_writer_flush(&thread->writer);
    thread_row_describe(thread->row, CLAIMANT_CLIENT, "thread", true);
    thread_row_release(thread->row, CLAIMANT_CLIENT);
    g_queue_remove(&thread->source->threads, thread);
    g_free(thread);
}

void fake_thread_emit(FakeThread *thread, EventKind kind, const char *name, int64_t ns) {
    Channel *channel = thread->source->channel;
    if (channel->n_events_left == 0)
        return;
    Site site = PB__SITE__INIT;
    site.kind = kind == EVENT_MARK ? PB__SITE__KIND__MARK : PB__SITE__KIND__SPAN;
    site.name = (char *)name;
    uint32_t id = kind == EVENT_END ? 0 : tables_intern_site(channel->tables, &site);
    chunk_writer_add(&thread->writer, &(Event){ .kind = kind, .site = id, .ns = ns });
    channel_count_events(channel, 1);
}

void fake_thread_span(FakeThread *thread, const char *name, int64_t begin_ns, int64_t end_ns) {
    fake_thread_emit(thread, EVENT_BEGIN, name, begin_ns);
    fake_thread_emit(thread, EVENT_END, name, end_ns);
}

static bool take_chunk(Sink *base, SharedChunk *shared) {
    FakeSink *sink = (FakeSink *)base;
    sink->n_events += sink->is_stalled ? 0 : shared->chunk->info.n_events;
    return !sink->is_stalled;
}

static void end_thread(Sink *sink, G_GNUC_UNUSED uint32_t thread) {
    ((FakeSink *)sink)->n_ended_threads++;
}

static void forget_process(Sink *sink, G_GNUC_UNUSED uint32_t process) {
    ((FakeSink *)sink)->n_forgotten_processes++;
}

void fake_sink_release(FakeSink *sink, const GError *error) {
    SinkCallback *done = sink->done;
    sink->done = NULL;
    sink->is_stalled = false;
    if (done)
        done(sink->context, sink->n_events, error);
}

static void answer(FakeSink *sink, SinkCallback *done, void *context) {
    if (!done)
        return;
    g_assert(!sink->done);
    sink->done = done;
    sink->context = context;
    if (!sink->is_stalled)
        fake_sink_release(sink, NULL);
}

static void flush_sink(Sink *base, G_GNUC_UNUSED int64_t watermark_ns, bool is_exact, SinkCallback *done,
                       void *context) {
    ((FakeSink *)base)->was_exact = is_exact;
    answer((FakeSink *)base, done, context);
}

static bool is_congested(const Sink *sink) {
    return ((const FakeSink *)sink)->is_stalled;
}

static void close_sink(Sink *base, SinkEnd end, G_GNUC_UNUSED GBytes *all_tables, SinkCallback *done,
                       void *context) {
    FakeSink *sink = (FakeSink *)base;
    sink->is_closed = true;
    sink->end = end;
    answer(sink, done, context);
}

void fake_sink_add(FakeSink *sink, Session *session, bool is_storage) {
    static const SinkOps ops = { .chunk = take_chunk,
                                 .end_thread = end_thread,
                                 .forget_process = forget_process,
                                 .flush = flush_sink,
                                 .is_congested = is_congested,
                                 .close = close_sink };
    *sink = (FakeSink){ { &ops, is_storage } };
    channel_add_sink(session_channel(session), &sink->sink);
}
