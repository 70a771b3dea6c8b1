/* The event loop's timers. */
#include "tests/unit/support/testing.h"

#include "daemon/runtime/loop.h"

#define MAX_FIRINGS 100

static Loop *loop;
static Timer timer;
static int n_firings;

static void arm_in_the_past(G_GNUC_UNUSED void *context) {
    if (++n_firings < MAX_FIRINGS)
        timer_arm(&timer, loop, 0);
}

/* A trigger's deadline follows from an event's time, which a client chooses. */
TEST(a_timer_that_is_always_overdue_lets_the_turn_end) {
    loop = loop_new(LOOP_EPOLL, NULL);
    timer = (Timer){ .callback = arm_in_the_past };
    timer_arm(&timer, loop, 0);
    loop_turn(loop);
    assert_int_equal(n_firings, 1);
    while (n_firings < MAX_FIRINGS)
        loop_turn(loop);
    loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_timer_that_is_always_overdue_lets_the_turn_end) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
