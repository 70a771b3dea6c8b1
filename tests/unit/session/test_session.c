/* A session's states, with a source and a sink that stall on demand. */
#include "tests/unit/support/testing.h"

#include "tests/unit/support/fakes.h"

static Session *session;
static FakeSource source;
static FakeSink storage;
static char history[32]; /* a letter for each state that the session has entered */

static void note_change(Session *changed, SessionState former) {
    if (session_state(changed) != former)
        history[strlen(history)] = "WRPsSD"[session_state(changed)];
}

static FakeThread *start(const char *options) {
    static const SessionHandlers handlers = { note_change };
    memset(history, 0, sizeof(history));
    session = open_session(options);
    session_set_handlers(session, &handlers, NULL);
    fake_sink_add(&storage, session, true);
    fake_source_add(&source, session);
    session_start(session);
    return fake_thread_new(&source, 1);
}

static Pb__SessionStatus status(void) {
    Pb__SessionStatus described;
    session_describe(session, &described, NULL);
    return described;
}

static void count_call(G_GNUC_UNUSED Session *stopped, void *count) {
    ++*(int *)count;
}

static void store_size(void *ret, uint64_t size, G_GNUC_UNUSED const GError *error) {
    *(int64_t *)ret = (int64_t)size;
}

TEST(a_session_goes_through_its_states_and_tells_its_sources) {
    start("");
    assert_true(source.is_recording);
    session_set_paused(session, true);
    assert_false(source.is_recording);
    session_set_paused(session, false);
    assert_true(source.is_recording);
    session_stop(session, "first");
    session_stop(session, "second");
    run_until(session_state(session) == SESSION_STOPPED);
    assert_string_equal(session_stop_reason(session), "first");
    assert_true(source.is_closed && storage.is_closed && storage.end == SINK_FINISH);
    discard_session(session);
    assert_string_equal(history, "RPRsSD");
}

TEST(a_delay_and_a_duration_start_and_stop_it) {
    start("delay=1h");
    run_pending();
    assert_true(session_state(session) == SESSION_WAITING && !source.is_recording);
    discard_session(session);

    start("delay=1ms duration=1ms");
    run_until(session_state(session) == SESSION_STOPPED);
    assert_string_equal(history, "RsS");
    assert_string_equal(session_stop_reason(session), "it reached --duration");
    discard_session(session);
}

TEST(a_program_resumes_a_session_that_starts_paused) {
    start("paused");
    assert_true(session_awaits_resume(session) && !source.is_recording);
    session_note_resumed_by_program(session);
    assert_true(session_awaits_resume(session) && source.is_recording);
    assert_string_equal(history, "PR");
    discard_session(session);
}

TEST(a_stop_waits_for_the_source_and_then_for_the_storage) {
    FakeThread *thread = start("");
    int n_stops = 0;
    source.is_stalled = true;
    session_stop(session, "test");
    session_when_stopped(session, count_call, &n_stops);
    run_pending();
    assert_false(source.is_closed);

    /* What the source reads during the stop is kept. */
    fake_thread_span(thread, "late", 1, 2);
    session_flush(session, NULL, NULL);
    storage.is_stalled = true;
    fake_source_release(&source);
    run_pending();
    assert_true(storage.is_closed && session_state(session) == SESSION_STOPPING && n_stops == 0);
    assert_int_equal(status().state, PB__SESSION_STATUS__STATE__RUNNING);

    fake_sink_release(&storage, NULL);
    run_pending();
    assert_int_equal(n_stops, 1);
    assert_int_equal(status().n_events, 2);
    assert_false(status().failed);
    discard_session(session);
}

TEST(storage_that_fails_at_the_end_fails_the_session) {
    start("");
    storage.is_stalled = true;
    session_stop(session, "test");
    run_until(storage.is_closed);
    g_autoptr(GError) error = g_error_new_literal(G_FILE_ERROR, 0, "the disk is full");
    fake_sink_release(&storage, error);
    run_until(session_state(session) == SESSION_STOPPED);
    assert_true(status().failed);
    assert_string_equal(status().stop_reason, "the disk is full");
    discard_session(session);
}

TEST(a_session_can_be_deleted_at_either_stage_of_a_stop) {
    for (int stage = 0; stage < 2; stage++) {
        start("");
        int n_stops = 0;
        source.is_stalled = stage == 0;
        storage.is_stalled = true;
        session_stop(session, "test");
        session_when_stopped(session, count_call, &n_stops);
        run_pending();
        discard_session(session);
        assert_int_equal(storage.end, stage == 0 ? SINK_DISCARD : SINK_FINISH);
        fake_sink_release(&storage, NULL);
        run_pending();
        assert_int_equal(n_stops, 1);
        assert_string_equal(history, "RsD");
    }
}

TEST(only_what_the_storage_drops_counts_as_lost) {
    FakeThread *thread = start("");
    FakeSink viewer;
    fake_sink_add(&viewer, session, false);
    for (int i = 0; i < 3; i++) {
        viewer.is_stalled = i == 1;
        storage.is_stalled = i == 2;
        for (int n = 0; n < 1 << i; n++)
            fake_thread_span(thread, "a", 1, 1);
        session_flush(session, NULL, NULL);
    }
    assert_int_equal(viewer.n_events, 2 + 8);
    assert_int_equal(storage.n_events, 2 + 4);
    assert_int_equal(status().n_events, 2 + 4);
    assert_int_equal(status().n_lost, 8);

    discard_session(session);
}

TEST(only_the_storage_of_a_lossless_session_holds_its_sources_back) {
    for (int is_lossless = 0; is_lossless < 2; is_lossless++) {
        start(is_lossless ? "lossless" : "");
        FakeSink viewer;
        fake_sink_add(&viewer, session, false);
        viewer.is_stalled = true;
        assert_false(channel_is_congested(session_channel(session)));
        storage.is_stalled = true;
        assert_int_equal(channel_is_congested(session_channel(session)), is_lossless);
        discard_session(session);
    }
}

TEST(a_checkpoint_waits_for_the_source_and_covers_what_it_read) {
    FakeThread *thread = start("");
    int64_t size = -1;
    source.is_stalled = true;
    session_checkpoint(session, store_size, &size);
    run_pending();
    assert_int_equal(size, -1);
    fake_thread_span(thread, "a", 1, 2);
    fake_source_release(&source);
    assert_int_equal(size, -1);
    run_pending();
    assert_int_equal(size, 2);
    assert_true(storage.was_exact);
    discard_session(session);
}

TEST(max_events_stops_it_without_closing_anything_under_the_source) {
    FakeThread *thread = start("max-events=3");
    for (int i = 0; i < 5; i++)
        fake_thread_span(thread, "a", i, i);
    assert_true(session_state(session) == SESSION_STOPPING && !source.is_closed);
    run_until(session_state(session) == SESSION_STOPPED);
    assert_int_equal(storage.n_events, 3);
    assert_string_equal(session_stop_reason(session), "it reached --max-events");
    discard_session(session);
}

static bool reopen_storage(Session *cleared, G_GNUC_UNUSED GError **error) {
    fake_sink_add(&storage, cleared, true);
    return true;
}

TEST(clearing_keeps_the_state_and_starts_the_counts_again) {
    fake_thread_span(start(""), "a", 1, 2);
    uint64_t id = session_id(session);
    assert_true(session_clear(session, reopen_storage, NULL));
    assert_true(source.n_resets == 1 && source.is_recording && session_id(session) != id);
    assert_int_equal(status().n_events, 0);

    fake_thread_span(fake_thread_new(&source, 2), "a", 1, 2);
    session_stop(session, "test");
    run_until(session_state(session) == SESSION_STOPPED);
    assert_true(status().n_events == 2 && status().n_processes == 1);
    assert_true(session_clear(session, reopen_storage, NULL));
    run_until(session_state(session) == SESSION_STOPPED);
    assert_int_equal(status().n_events, 0);
    assert_string_equal(history, "RsSsS");
    discard_session(session);
}

TEST(a_shutdown_suspends_a_running_session_and_finishes_a_stopping_one) {
    for (int is_stopping = 0; is_stopping < 2; is_stopping++) {
        start("");
        if (is_stopping)
            session_stop(session, "test");
        session_suspend(session);
        assert_int_equal(storage.end, is_stopping ? SINK_FINISH : SINK_SUSPEND);
        session_unref(session);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        runtime_test(a_session_goes_through_its_states_and_tells_its_sources),
        runtime_test(a_delay_and_a_duration_start_and_stop_it),
        runtime_test(a_program_resumes_a_session_that_starts_paused),
        runtime_test(a_stop_waits_for_the_source_and_then_for_the_storage),
        runtime_test(storage_that_fails_at_the_end_fails_the_session),
        runtime_test(a_session_can_be_deleted_at_either_stage_of_a_stop),
        runtime_test(only_what_the_storage_drops_counts_as_lost),
        runtime_test(only_the_storage_of_a_lossless_session_holds_its_sources_back),
        runtime_test(a_checkpoint_waits_for_the_source_and_covers_what_it_read),
        runtime_test(max_events_stops_it_without_closing_anything_under_the_source),
        runtime_test(clearing_keeps_the_state_and_starts_the_counts_again),
        runtime_test(a_shutdown_suspends_a_running_session_and_finishes_a_stopping_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
