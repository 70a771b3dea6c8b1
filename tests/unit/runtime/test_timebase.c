/* The conversion of counter readings, with the test as both clocks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/client/record_cursor.h"

#define SECOND INT64_C(1000000000)
#define TICKS_PER_NS 2

static Timebase timebase;

/* Pairs the clocks each second from 100 s to 110 s. */
static int set_up(G_GNUC_UNUSED void **state) {
    timebase = (Timebase){ 0 };
    for (int64_t ns = 100 * SECOND; ns <= 110 * SECOND; ns += SECOND)
        timebase_add(&timebase, (Pairing){ ns * TICKS_PER_NS, ns });
    return 0;
}

static int64_t ns_of(uint64_t ticks) {
    ClockSegment stretch = timebase_stretch(&timebase, ticks);
    assert_true(stretch_holds(&stretch, ticks));
    return stretch_ns(&stretch, ticks);
}

static void readings_fall_between_pairings(G_GNUC_UNUSED void **state) {
    assert_int_equal(ns_of(207 * SECOND + 2), 103 * SECOND + SECOND / 2 + 1);
    assert_int_equal(ns_of(20 * SECOND), 10 * SECOND);
    assert_int_equal(ns_of(UINT64_MAX), 110 * SECOND);
}

static void a_thread_whose_counter_steps_back_stands_still(G_GNUC_UNUSED void **state) {
    RecordCursor cursor = { .timebase = &timebase };
    assert_int_equal(cursor_advance_to(&cursor, 210 * SECOND), 105 * SECOND);
    assert_int_equal(cursor_advance_to(&cursor, 202 * SECOND), 105 * SECOND);
    assert_int_equal(cursor_advance_to(&cursor, 0), 105 * SECOND);
    assert_int_equal(cursor_advance_to(&cursor, 212 * SECOND), 106 * SECOND);
}

static void a_counter_that_is_reset_starts_afresh(G_GNUC_UNUSED void **state) {
    RecordCursor cursor = { .timebase = &timebase };
    cursor_advance_to(&cursor, 219 * SECOND);
    timebase_add(&timebase, (Pairing){ 4 * SECOND, 113 * SECOND });
    assert_int_equal(cursor_advance_to(&cursor, 2 * SECOND), 112 * SECOND);
}

static void a_counter_that_runs_through_a_suspend_keeps_its_rate(G_GNUC_UNUSED void **state) {
    timebase_add(&timebase, (Pairing){ 9000 * SECOND, 112 * SECOND });
    assert_int_equal(ns_of(8998 * SECOND), 111 * SECOND);
    assert_int_equal(ns_of(5000 * SECOND), 110 * SECOND);
}

static void a_new_rate_is_learnt_however_often_the_clocks_are_paired(void **state) {
    for (int64_t step_ns = SECOND / 1000; step_ns <= SECOND; step_ns *= 1000) {
        set_up(state);
        /* The counter now runs twice as fast. A long stretch follows a few pairings. */
        Pairing last = *timebase_latest(&timebase);
        for (int i = 0; i < 50; i++)
            timebase_add(&timebase, last = (Pairing){ last.ticks + 4 * step_ns, last.ns + step_ns });
        timebase_add(&timebase, (Pairing){ last.ticks + 40 * SECOND, last.ns + 10 * SECOND });
        assert_int_equal(ns_of(last.ticks + 4 * SECOND), last.ns + SECOND);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(readings_fall_between_pairings, set_up),
        cmocka_unit_test_setup(a_thread_whose_counter_steps_back_stands_still, set_up),
        cmocka_unit_test_setup(a_counter_that_is_reset_starts_afresh, set_up),
        cmocka_unit_test_setup(a_new_rate_is_learnt_however_often_the_clocks_are_paired, set_up),
        cmocka_unit_test_setup(a_counter_that_runs_through_a_suspend_keeps_its_rate, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
