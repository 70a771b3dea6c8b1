/* The flight recorder and its triggers, on a source whose events the test writes. */
#include "tests/unit/support/testing.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "daemon/lib/base/units.h"
#include "daemon/sink/flight/flight.h"
#include "ipc/clock.h"
#include "tests/unit/support/fakes.h"

static Session *session;
static Channel *channel;
static FakeSource source;
static SnapshotSets sets;
static int64_t past_ns; /* a time before the test began */

static FakeThread *start(const char *options) {
    g_autofree char *all_options = g_strconcat("keep=256K after=0 ", options, NULL);
    session = open_session(all_options);
    channel = session_channel(session);
    sets = (SnapshotSets){ test_runtime };
    snapshot_sets_load(&sets);
    assert_true(flight_open(session, &sets, (FlightTarget){ .fd = -1 }, NULL, NULL));
    fake_source_add(&source, session);
    session_start(session);
    past_ns = monotonic_ns() - 5 * NS_PER_S;
    return fake_thread_new(&source, 1);
}

static void finish(void) {
    discard_session(session);
    assert_true(runtime_wait_for_holds(test_runtime, 20 * NS_PER_S));
    snapshot_sets_clear(&sets);
}

static void on_checkpoint(void *flag, G_GNUC_UNUSED uint64_t size, G_GNUC_UNUSED const GError *error) {
    flight_wait_pending(session, set_flag, flag);
}

/* Returns the reasons of the snapshots that the events so far have caused, a line for each. */
static const char *reasons(void) {
    static char text[1024];
    bool is_done = false;
    session_checkpoint(session, on_checkpoint, &is_done);
    run_until(is_done);
    const SnapshotSet *set = snapshot_sets_find(&sets, session_owner(session), "test");
    text[0] = '\0';
    for (guint i = 0; set && i < set->snapshots->len; i++) {
        g_strlcat(text, ((Snapshot *)set->snapshots->pdata[i])->reason, sizeof(text));
        g_strlcat(text, "\n", sizeof(text));
    }
    return text;
}

static uint64_t events_in_snapshot(uint64_t number, uint32_t thread) {
    g_autofree char *path =
        snapshot_set_path(snapshot_sets_find(&sets, session_owner(session), "test"), number);
    g_autoptr(Capture) capture = capture_open(open(path, O_RDONLY | O_CLOEXEC), 0, path, NULL);
    uint64_t n_events = 0;
    for (guint i = 0; i < capture_chunks(capture)->len; i++) {
        const ChunkInfo *info = &g_array_index(capture_chunks(capture), ChunkEntry, i).info;
        n_events += info->thread == thread ? info->n_events : 0;
    }
    return n_events;
}

static void flood(FakeThread *thread, int n_spans) {
    for (int i = 0; i < n_spans; i++, past_ns += 2)
        fake_thread_span(thread, "noise", past_ns, past_ns + 1);
    session_flush(session, NULL, NULL);
}

static void on_snapshot(void *flag, G_GNUC_UNUSED const Snapshot *snapshot, const GError *error) {
    assert_null(error);
    set_flag(flag);
}

TEST(a_noisy_thread_overwrites_only_itself_and_every_event_is_counted) {
    FakeThread *quiet = start("");
    flood(quiet, 10);
    flood(fake_thread_new(&source, 2), 200000);
    assert_true(channel->totals.n_overwritten > 0 && channel->totals.n_bytes <= 256 * KIB);
    assert_int_equal(channel->totals.n_events + channel->totals.n_overwritten, 2 * 200010);

    bool is_written = false;
    assert_true(flight_snapshot(flight_of(session), "manual", INT64_MAX, on_snapshot, &is_written, NULL));
    run_until(is_written);
    assert_int_equal(events_in_snapshot(1, quiet->row->id), 20);
    finish();
}

static void stall(void *mutex) {
    g_mutex_lock(mutex);
    g_mutex_unlock(mutex);
}

TEST(a_snapshot_is_whole_though_the_store_wraps_while_the_disk_stalls) {
    static GMutex disk;
    FakeThread *thread = start("");
    flood(thread, 1000);
    g_mutex_lock(&disk);
    worker_submit(test_runtime->snapshot_worker, stall, NULL, &disk);
    bool is_written = false;
    assert_true(flight_snapshot(flight_of(session), "manual", INT64_MAX, on_snapshot, &is_written, NULL));
    flood(thread, 200000);
    assert_true(channel->totals.n_overwritten > 2000);
    g_mutex_unlock(&disk);
    run_until(is_written);
    assert_int_equal(events_in_snapshot(1, thread->row->id), 2000);
    finish();
}

TEST(the_rows_of_ended_threads_go_with_their_last_chunks) {
    FakeThread *lasting = start("");
    flood(lasting, 1);
    for (uint32_t tid = 2; tid < 3000; tid++) {
        FakeThread *brief = fake_thread_new(&source, tid);
        flood(brief, 100);
        uint32_t id = brief->row->id;
        fake_thread_end(brief);
        session_flush(session, NULL, NULL);
        assert_int_equal(tables_thread(channel->tables, id)->tid, tid);
    }
    assert_true(tables_n_threads(channel->tables) < 500);
    assert_int_equal(tables_thread(channel->tables, lasting->row->id)->tid, 1);
    finish();
}

TEST(slow_fires_only_on_its_own_span_and_only_over_its_limit) {
    FakeThread *thread = start("trigger=slow:query>10ms");
    fake_thread_span(thread, "query", past_ns, past_ns + 10 * NS_PER_MS);
    fake_thread_span(thread, "other", past_ns + NS_PER_S, past_ns + 2 * NS_PER_S);
    assert_string_equal(reasons(), "");
    fake_thread_span(thread, "query", past_ns + 3 * NS_PER_S, past_ns + 4 * NS_PER_S);
    assert_non_null(strstr(reasons(), "query took 1"));
    assert_int_equal(channel->triggers.n_fired, 1);
    assert_int_equal(events_in_snapshot(1, thread->row->id), 6);
    finish();
}

TEST(firings_within_the_cooldown_are_counted_and_suppressed) {
    FakeThread *thread = start("trigger=mark:oops cooldown=1s");
    for (int i = 0; i < 4; i++)
        fake_thread_emit(thread, EVENT_MARK, "oops", past_ns + i * 400 * NS_PER_MS);
    assert_string_equal(reasons(), "mark:oops: oops, in fake[100]\nmark:oops: oops, in fake[100]\n");
    assert_int_equal(channel->triggers.n_suppressed, 2);
    finish();
}

TEST(stuck_fires_once_on_a_silent_thread_even_if_the_rule_is_added_later) {
    FakeThread *thread = start("cooldown=0");
    fake_thread_emit(thread, EVENT_BEGIN, "lock", past_ns);
    GPtrArray *rules = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(rules, g_strdup("stuck:lock>1s"));
    assert_null(session_swap_triggers(session, rules));
    flight_update_rules(flight_of(session));
    run_until(channel->triggers.n_fired > 0);
    fake_thread_emit(thread, EVENT_END, "lock", monotonic_ns());
    assert_non_null(strstr(reasons(), "lock was open for"));
    assert_int_equal(channel->triggers.n_fired + channel->triggers.n_suppressed, 1);
    finish();
}

TEST(late_does_not_take_a_pause_for_a_period) {
    FakeThread *thread = start("trigger=late:frame>100ms");
    fake_thread_span(thread, "frame", past_ns, past_ns + 1);
    session_set_paused(session, true);
    session_set_paused(session, false);
    fake_thread_span(thread, "frame", past_ns + NS_PER_S, past_ns + NS_PER_S + 1);
    assert_string_equal(reasons(), "");
    fake_thread_span(thread, "frame", past_ns + 2 * NS_PER_S, past_ns + 2 * NS_PER_S + 1);
    assert_non_null(strstr(reasons(), "frame began 1"));
    finish();
}

static void kill_process(int signal_number) {
    Process row = *tables_process(channel->tables, source.process->id);
    PB_SET(&row, ending, PB__PROCESS__ENDING__KILLED);
    PB_SET(&row, status, signal_number);
    PB_SET(&row, end_ns, monotonic_ns());
    process_row_describe(source.process, CLAIMANT_CLIENT, &row);
    channel_tell_sinks(channel, end_process, source.process->id);
}

TEST(crash_fires_on_a_fatal_signal_but_not_on_a_request_to_stop) {
    start("trigger=crash");
    kill_process(SIGTERM);
    assert_string_equal(reasons(), "");
    kill_process(SIGSEGV);
    assert_string_equal(reasons(), "crash: fake[100] was killed by SIGSEGV (signal 11)\n");
    finish();
}

static void request_of(FakeThread *thread, int64_t length_ms) {
    fake_thread_span(thread, "request", past_ns, past_ns + length_ms * NS_PER_MS);
    past_ns += (length_ms + 2) * NS_PER_MS;
}

TEST(small_outliers_at_the_cap_keep_out_no_worse_one_no_other_rule_and_no_crash) {
    FakeThread *thread =
        start("trigger=slow:request>50ms trigger=mark:oops trigger=crash max-snapshots=4 cooldown=0");
    for (int i = 0; i < 6; i++)
        request_of(thread, 60 + i);
    request_of(thread, 1500);
    fake_thread_emit(thread, EVENT_MARK, "oops", past_ns);
    session_flush(session, NULL, NULL);
    kill_process(SIGABRT);
    assert_true(
        g_regex_match_simple("\\A.*took 60.*\\n.*took 1.5.*\\nmark:oops.*\\ncrash.*\\n\\z", reasons(), 0, 0));
    assert_int_equal(channel->triggers.n_suppressed, 2);
    finish();
}

TEST(the_cooldown_lets_a_far_worse_outlier_and_another_kind_of_crash_through) {
    FakeThread *thread = start("trigger=slow:request>50ms trigger=crash");
    request_of(thread, 60);
    request_of(thread, 100);
    request_of(thread, 300);
    session_flush(session, NULL, NULL);
    kill_process(SIGKILL);
    kill_process(SIGKILL);
    kill_process(SIGSEGV);
    assert_true(g_regex_match_simple("\\A.*took 60.*\\n.*took 300.*\\n.*SIGKILL.*\\n.*SIGSEGV.*\\n\\z",
                                     reasons(), 0, 0));
    finish();
}

TEST(the_worst_unwritten_snapshot_of_each_cause_waits_and_the_others_count_as_suppressed) {
    FakeThread *thread = start("trigger=slow:request>50ms trigger=crash cooldown=0");
    g_autofree char *folder = g_build_filename(test_runtime->settings.state_dir, "snapshots", NULL);
    assert_int_equal(rmdir(folder), 0);
    request_of(thread, 60);
    assert_string_equal(reasons(), "");
    kill_process(SIGKILL);
    kill_process(SIGSEGV);
    request_of(thread, 70);
    assert_string_equal(reasons(), "");

    assert_int_equal(g_mkdir_with_parents(folder, 0700), 0);
    const char *saved = reasons();
    assert_true(strstr(saved, "SIGKILL") && strstr(saved, "SIGSEGV") && strstr(saved, "took 70"));
    assert_int_equal(channel->triggers.n_fired, 3);
    assert_int_equal(channel->triggers.n_suppressed, 1);
    finish();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        runtime_test(a_noisy_thread_overwrites_only_itself_and_every_event_is_counted),
        runtime_test(a_snapshot_is_whole_though_the_store_wraps_while_the_disk_stalls),
        runtime_test(the_rows_of_ended_threads_go_with_their_last_chunks),
        runtime_test(slow_fires_only_on_its_own_span_and_only_over_its_limit),
        runtime_test(firings_within_the_cooldown_are_counted_and_suppressed),
        runtime_test(stuck_fires_once_on_a_silent_thread_even_if_the_rule_is_added_later),
        runtime_test(late_does_not_take_a_pause_for_a_period),
        runtime_test(crash_fires_on_a_fatal_signal_but_not_on_a_request_to_stop),
        runtime_test(small_outliers_at_the_cap_keep_out_no_worse_one_no_other_rule_and_no_crash),
        runtime_test(the_cooldown_lets_a_far_worse_outlier_and_another_kind_of_crash_through),
        runtime_test(the_worst_unwritten_snapshot_of_each_cause_waits_and_the_others_count_as_suppressed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
