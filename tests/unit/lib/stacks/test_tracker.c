#include "tests/unit/support/testing.h"

#include <sys/mman.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/stacks/tracker.h"

#define GONE_PID INT32_MAX
#define EVENT_ID 7

/* Feeds the records to a tracker whose events are made up,
 * and returns the batch that the daemon would get. */
static Pb__StackBatch *track(const PerfRecord *records, size_t n) {
    g_autoptr(GPtrArray) origins = g_ptr_array_new();
    g_autoptr(GHashTable) by_id = g_hash_table_new(NULL, NULL);
    Origin origin = { 0 };
    g_hash_table_insert(by_id, GSIZE_TO_POINTER(EVENT_ID), &origin);
    SampleEvents events = { 100 * NS_PER_US, .origins = origins, .origins_by_id = by_id };
    g_auto(Descriptor) fd = memfd_create("batches", 0);
    BatchWriter *writer = batch_writer_new(fd);
    Tracker *tracker = tracker_new(&events, writer, 1);
    for (size_t i = 0; i < n; i++)
        tracker_take(tracker, &records[i]);
    tracker_free(tracker);
    batch_writer_free(writer);

    uint32_t size;
    uint8_t packed[4096];
    assert_true(read_fully_at(fd, &size, sizeof(size), 0) && size <= sizeof(packed) &&
                read_fully_at(fd, packed, size, sizeof(size)));
    return pb__stack_batch__unpack(NULL, size, packed);
}

TEST(throttling_is_counted_and_told_once) {
    const PerfRecord records[] = {
        { PERF_RECORD_THROTTLE, 0, GONE_PID, GONE_PID, 1 * NS_PER_MS, EVENT_ID },
        { PERF_RECORD_UNTHROTTLE, 0, GONE_PID, GONE_PID, 4 * NS_PER_MS, EVENT_ID },
        { PERF_RECORD_THROTTLE, 0, GONE_PID, GONE_PID, 5 * NS_PER_MS, EVENT_ID },
        { PERF_RECORD_UNTHROTTLE, 0, GONE_PID, GONE_PID, 6 * NS_PER_MS, EVENT_ID },
    };
    Pb__StackBatch *batch = track(records, G_N_ELEMENTS(records));
    assert_int_equal(batch->n_events, 2);
    assert_true(batch->events[0]->kind == PB__STACK_EVENT__KIND__LOSS && batch->events[0]->n_lost == 30);
    assert_int_equal(batch->events[1]->n_lost, 10);
    assert_true(batch->n_warnings == 1 && strstr(batch->warnings[0], "perf_event_max_sample_rate"));
    pb__stack_batch__free_unpacked(batch, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(throttling_is_counted_and_told_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
