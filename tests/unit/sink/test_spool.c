/* A spool whose writer stalls on demand never blocks its caller, and counts exactly what it drops. */
#include "tests/unit/support/testing.h"

#include "daemon/lib/base/limit.h"
#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/sink/spool.h"
#include "tests/unit/support/fakes.h"

typedef struct Disk {
    Spool spool;
    GMutex stall; /* the test holds it while the disk does not answer */
    bool is_full, has_failed, is_freed;
    uint64_t n_events, n_lost, n_lost_in_gaps;
} Disk;

static Disk disk;
static uint64_t n_made, n_dropped;

static bool write_item(G_GNUC_UNUSED Spool *spool, const SpoolItem *item, GError **error) {
    g_mutex_lock(&disk.stall);
    g_mutex_unlock(&disk.stall);
    if (disk.is_full)
        g_set_error_literal(error, G_FILE_ERROR, G_FILE_ERROR_NOSPC, "full");
    if (disk.is_full || !item->shared)
        return !disk.is_full;
    disk.n_events += item->shared->chunk->info.n_events;
    disk.n_lost += item->shared->chunk->info.n_lost;
    ChunkReader reader;
    g_assert_true(chunk_reader_init(&reader, item->shared->chunk, 2, NULL));
    for (Event event; chunk_reader_next(&reader, &event);)
        disk.n_lost_in_gaps += event.kind == EVENT_GAP ? event.count : 0;
    return true;
}

static void on_failure(G_GNUC_UNUSED Spool *spool, G_GNUC_UNUSED const GError *error) {
    assert_false(disk.has_failed);
    disk.has_failed = true;
}

static void on_free(G_GNUC_UNUSED Spool *spool) {
    disk.is_freed = true;
}

static void open_disk(void) {
    static const SpoolOps ops = { write_item, on_failure, on_free };
    disk = (Disk){ 0 };
    n_made = n_dropped = 0;
    limits.queued_bytes = 4096;
    assert_true(spool_open(&disk.spool, &ops, test_runtime, NULL));
}

static void offer(G_GNUC_UNUSED void *context, Chunk *chunk) {
    g_autoptr(SharedChunk) shared = shared_chunk_new(chunk, chunk->info.thread);
    n_made += chunk->info.n_events;
    n_dropped += spool_add_chunk(&disk.spool.sink, shared) ? 0 : chunk->info.n_events;
    assert_int_equal(chunk->info.n_lost, 0);
}

static void offer_chunks(uint32_t thread, int n_chunks) {
    static int64_t ns;
    g_autofree ChunkWriter *writer = g_new(ChunkWriter, 1);
    chunk_writer_init(writer, thread, STREAM_CLIENT, offer, NULL);
    for (int i = 0; i < n_chunks; i++) {
        for (int n = 0; n < 10; n++)
            chunk_writer_add(writer, &(Event){ .kind = EVENT_MARK, .site = 1, .ns = ++ns });
        chunk_writer_flush(writer);
    }
}

static void on_flushed(void *flag, G_GNUC_UNUSED uint64_t size, const GError *error) {
    assert_int_equal(error != NULL, disk.is_full);
    set_flag(flag);
}

static void flush_disk(void) {
    bool is_flushed = false;
    spool_flush(&disk.spool.sink, 0, false, on_flushed, &is_flushed);
    run_until(is_flushed);
}

static void close_disk(void) {
    g_autoptr(GBytes) tables = g_bytes_new("", 0);
    spool_close(&disk.spool, tables, NULL, NULL);
    run_until(disk.is_freed);
}

TEST(every_event_is_written_or_counted_in_a_gap) {
    open_disk();
    g_mutex_lock(&disk.stall);
    offer_chunks(1, 200);
    offer_chunks(2, 200);
    assert_true(spool_is_congested(&disk.spool.sink));
    assert_true(n_dropped > 50 && disk.spool.n_queued_bytes < 2 * limits.queued_bytes);
    g_mutex_unlock(&disk.stall);
    bool is_written = false;
    spool_commit(&disk.spool.sink, on_flushed, &is_written);
    run_until(is_written);
    assert_false(spool_is_congested(&disk.spool.sink));

    /* The first thread's gap goes with its next chunk. The second thread has none, so the flush writes its
     * gap. */
    offer_chunks(1, 1);
    flush_disk();
    assert_int_equal(disk.n_lost, n_dropped);
    close_disk();
    assert_int_equal(disk.n_events, n_made - n_dropped);
    assert_int_equal(disk.n_lost, n_dropped);
    assert_int_equal(disk.n_lost_in_gaps, n_dropped);
}

TEST(a_process_that_adds_little_loses_nothing_to_a_flood) {
    open_disk();
    limits.queued_bytes = 65536;
    g_mutex_lock(&disk.stall);
    offer_chunks(1, 2000);
    uint64_t n_flooded = n_dropped;
    offer_chunks(2, 10);
    assert_true(n_flooded > 0 && n_dropped == n_flooded);
    g_mutex_unlock(&disk.stall);
    close_disk();
    assert_int_equal(disk.n_lost, n_dropped);
}

TEST(flushes_do_not_pile_up_behind_a_stalled_writer) {
    open_disk();
    g_mutex_lock(&disk.stall);
    for (int i = 0; i < 10000; i++)
        spool_flush(&disk.spool.sink, i, false, NULL, NULL);
    assert_true(disk.spool.n_queued_bytes < 2 * limits.queued_bytes);
    g_mutex_unlock(&disk.stall);
    close_disk();
}

TEST(a_failure_is_reported_once_and_to_every_later_flush) {
    open_disk();
    disk.is_full = true;
    offer_chunks(1, 3);
    flush_disk();
    assert_true(disk.has_failed);
    flush_disk();
    close_disk();
}

TEST(discarding_drops_the_queue) {
    open_disk();
    g_mutex_lock(&disk.stall);
    offer_chunks(1, 20);
    spool_discard(&disk.spool, -1);
    g_mutex_unlock(&disk.stall);
    close_disk();
    /* The writer may have been stalled inside the first chunk. */
    assert_true(disk.n_events <= 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        runtime_test(every_event_is_written_or_counted_in_a_gap),
        runtime_test(a_process_that_adds_little_loses_nothing_to_a_flood),
        runtime_test(flushes_do_not_pile_up_behind_a_stalled_writer),
        runtime_test(a_failure_is_reported_once_and_to_every_later_flush),
        runtime_test(discarding_drops_the_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
