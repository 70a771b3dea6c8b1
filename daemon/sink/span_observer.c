#include "daemon/sink/span_observer.h"

#include "daemon/lib/capture/chunk_replay.h"
#include "daemon/session/session.h"
#include "daemon/source/ring/thread_recorder.h"
#include "ipc/clock.h"

Watcher *watcher_new(Session *session, SpanSink *sink) {
    Watcher *watcher = g_new(Watcher, 1);
    *watcher =
        (Watcher){ session,
                   sink,
                   builder_new(session->tables, sink),
                   g_hash_table_new(NULL, NULL),
                   INT64_MIN,
                   charge_open(session->daemon->quotas, session->status.owner, RESOURCE_TRIGGER_BYTES) };
    g_queue_push_tail(&session->watchers, watcher);
    return watcher;
}

void watcher_free(Watcher *watcher) {
    if (!watcher)
        return;
    g_queue_remove(&watcher->session->watchers, watcher);
    builder_free(watcher->builder);
    charge_refund(&watcher->charge);
    g_hash_table_unref(watcher->threads);
    g_free(watcher);
}

static void build(void *context, Chunk *taken) {
    g_autofree Chunk *chunk = taken;
    builder_add_chunk(((Watcher *)context)->builder, chunk);
}

static void add_client_chunk(Watcher *watcher, const Chunk *chunk) {
    void *thread = GUINT_TO_POINTER(chunk->info.thread);
    size_t n_extra = GPOINTER_TO_SIZE(g_hash_table_lookup(watcher->threads, thread));
    uint64_t sequence = chunk->info.sequence + n_extra;
    if (watcher->get_interests && chunk_can_be_thinned(chunk)) {
        Interests interests = watcher->get_interests(watcher->sink);
        chunk_thin(chunk, &interests, &sequence, build, watcher);
    } else {
        Chunk *copy = g_memdup2(chunk, sizeof(Chunk) + chunk->size);
        copy->info.sequence = sequence++;
        build(watcher, copy);
    }
    g_hash_table_insert(watcher->threads, thread, GSIZE_TO_POINTER(sequence - chunk->info.sequence - 1));
}

/* Any of the session's processes can use the quota up, so that must not stop the session. */
static void count_memory(Watcher *watcher) {
    g_autoptr(GError) error = NULL;
    if (charge_set(&watcher->charge, builder_size(watcher->builder), &error))
        return;
    session_warn(watcher->session,
                 "its triggers and tick log forgot open spans and counters, and may misjudge some: %s",
                 error->message);
    /* The threads stay met, or the search for silent ones would bring their spans straight back. */
    builder_finish(watcher->builder);
    charge_refund(&watcher->charge);
}

static void add_chunk(Watcher *watcher, const Chunk *chunk) {
    watcher->latest_ns = MAX(watcher->latest_ns, MIN(chunk->info.max_ns, monotonic_ns()));
    watcher->chunk_has_explicit_times = chunk->info.kinds & 1U << CHUNK_OP_OFFSET;
    if (chunk->info.stream == STREAM_CLIENT)
        add_client_chunk(watcher, chunk);
    else
        builder_add_chunk(watcher->builder, chunk);
    watcher->chunk_has_explicit_times = false;
    count_memory(watcher);
}

void watcher_meet_silent_threads(Watcher *watcher) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, watcher->session->members);
    for (Member *member; g_hash_table_iter_next(&iterator, (void **)&member, NULL);)
        for (GList *link = member->taps.head; link; link = link->next) {
            const ChunkWriter *writer = &((Tap *)link->data)->writer;
            if (writer->depth == 0 || !chunk_writer_is_empty(writer) ||
                g_hash_table_contains(watcher->threads, GUINT_TO_POINTER(writer->info.thread)))
                continue;
            g_autofree Chunk *chunk = chunk_of_open_spans(writer);
            add_chunk(watcher, chunk);
        }
}

void watchers_add_chunk(Session *session, const Chunk *chunk) {
    for (GList *link = session->watchers.head; link; link = link->next)
        add_chunk(link->data, chunk);
}

bool watchers_advance(Session *session, int64_t ns) {
    bool has_more = false;
    for (GList *link = session->watchers.head; link; link = link->next) {
        Watcher *watcher = link->data;
        builder_advance(watcher->builder, ns);
        count_memory(watcher);
        has_more |= watcher->latest_ns >= ns;
    }
    return has_more;
}

void watchers_end_thread(Session *session, uint32_t thread) {
    for (GList *link = session->watchers.head; link; link = link->next) {
        Watcher *watcher = link->data;
        builder_end_thread(watcher->builder, thread);
        g_hash_table_remove(watcher->threads, GUINT_TO_POINTER(thread));
        count_memory(watcher);
    }
}

void watchers_forget_process(Session *session, uint32_t process) {
    for (GList *link = session->watchers.head; link; link = link->next)
        builder_forget_process(((Watcher *)link->data)->builder, process);
}
