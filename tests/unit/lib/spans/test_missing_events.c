/* What async spans and counters show where events are missing. */
#include "tests/unit/support/testing.h"

#include "daemon/lib/base/limit.h"
#include "tests/unit/support/script.h"

#define assert_stream(script, expected) assert_walk(script, "", expected)

TEST(an_async_span_is_not_paired_across_a_gap) {
    assert_stream("async-begin r 1 7; gap 2 5 2; async-end r 9 7; async-begin r 10 7; async-end r 11 7",
                  "gap@2..7#2 r[1 r]2!EA r[9 r]9!BA r[10 r]11!A");
}

TEST(a_gap_affects_all_threads_of_its_process_and_no_others) {
    assert_stream("async-begin r 1 7; async-begin r 4 8; async-end r 9 7; thread 2; gap 2 5 2;"
                  "process 2; async-begin s 0 7; async-end s 10 7",
                  "s[0 r[1 gap@2..7#2 r]2!EA r[4 r]4!EA r[9 r]9!BA s]10!A");
}

TEST(an_async_span_is_not_paired_across_a_hole_or_an_outage) {
    assert_stream("async-begin r 1 7; flush; async-end r 5 7; thread 2; mark m 2; flush; async-end r 3 7;"
                  "async-begin r 4 7; mark m 6; drop; mark m 8",
                  "r[1 m@2 r]2!EA r[5 r]5!BA gap@2..8#0 m@8");
    assert_stream("async-begin r 1 7; async-end r 9 7; outage 3 5", "r[1 r]3!EA r[9 r]9!BA");
}

TEST(a_gap_before_a_time_range_still_counts) {
    const char *script = "async-begin r 0 7; add n 1 5; flush; add n 40 1; async-end r 50 7;"
                         "thread 2; gap 2 5 2; flush; mark m 10; flush; mark m 11; exit";
    assert_walk(script, "from=30ns", "n@30=5 n@40=change:6 r[50 r]50!BA");
}

TEST(a_gap_of_the_scheduler_does_not_count) {
    assert_stream("async-begin r 1 7; add n 8 1; async-end r 9 7; stream sched; gap 2 5 2",
                  "r[1 gap@2..7#2 n@8=1 r]9!A");
}

/* Finds the chunk by its mark's text, and damages a byte of it. */
static Capture *capture_with_damage(const char *text) {
    Script *script = script_new();
    script_add(script, "%s", text);
    int fd = script_finish_file(script);
    char bytes[4096];
    ssize_t size = pread(fd, bytes, sizeof(bytes), 0);
    const char *at = memmem(bytes, size, "damaged", 7);
    assert_non_null(at);
    assert_int_equal(pwrite(fd, "D", 1, at - bytes), 1);
    return capture_open(fd, 0, "script", NULL);
}

TEST(a_damaged_chunk_counts_if_the_index_says_that_it_had_async_events) {
    g_autoptr(Capture) with =
        capture_with_damage("async-begin r 1 7; flush; next-arg k damaged; async-end r 3 7;"
                            "async-begin r 4 7; flush; async-end r 9 7");
    g_autofree char *split = describe_walk(with, "");
    assert_non_null(strstr(split, "r]1!EA"));
    assert_non_null(strstr(split, "r[9 r]9!BA"));

    g_autoptr(Capture) without =
        capture_with_damage("async-begin r 1 7; flush; next-arg k damaged; mark m 3; flush; async-end r 9 7");
    g_autofree char *whole = describe_walk(without, "");
    assert_non_null(strstr(whole, "r]9!A"));
}

TEST(a_span_that_begins_in_a_pause_only_takes_its_own_end) {
    assert_stream(
        "async-begin r 1 7; async-end r! 3 7; async-end r! 4 8; async-begin r! 5 7; async-end r 9 7",
        "r[1 r]3!A");
    assert_stream("async-begin r 1 7; next-unknown; async-end s! 3 0; async-end r 9 7",
                  "r[1 r]3!EA r[9 r]9!BA");
}

TEST(a_counter_is_a_change_wherever_its_level_is_unknown) {
    assert_stream("late; add n 1 -2; set n 2 10; add n 3 1", "n@1=change:-2 n@2=10 n@3=11");
    assert_stream("set n 1 10; add n 2 1; gap 3 1 1; add n 5 2; set n 6 20; add n 7 1",
                  "gap@3..4#1 n@1=10 n@2=11 n@5=change:3 n@6=20 n@7=21");
    assert_stream("set n 3 10; add n 8 1; thread 2; gap 2 5 1", "gap@2..7#1 n@3=10 n@8=change:1");
    assert_stream("late; base n 1 10; add n 2 -10", "n@2=10 n@2=0");
}

TEST(events_that_the_limit_puts_out_of_order_are_reported) {
    g_autoptr(Capture) capture =
        capture_from_script("set n 1 1; set n 5 2; set n 6 3; set n 7 4; thread 2; set n 2 9");
    g_free(describe_walk(capture, ""));
    assert_int_equal(capture_warnings(capture)->len, 0);

    uint64_t before = limits.waiting_events;
    limits.waiting_events = 2;
    g_free(describe_walk(capture, ""));
    limits.waiting_events = before;
    assert_non_null(strstr(capture_warnings(capture)->pdata[0], "--max-waiting-events"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_async_span_is_not_paired_across_a_gap),
        cmocka_unit_test(a_gap_affects_all_threads_of_its_process_and_no_others),
        cmocka_unit_test(an_async_span_is_not_paired_across_a_hole_or_an_outage),
        cmocka_unit_test(a_gap_before_a_time_range_still_counts),
        cmocka_unit_test(a_gap_of_the_scheduler_does_not_count),
        cmocka_unit_test(a_damaged_chunk_counts_if_the_index_says_that_it_had_async_events),
        cmocka_unit_test(a_span_that_begins_in_a_pause_only_takes_its_own_end),
        cmocka_unit_test(events_that_the_limit_puts_out_of_order_are_reported),
        cmocka_unit_test(a_counter_is_a_change_wherever_its_level_is_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
