/* What sets the slow instances apart, and what only seems to. */
#include "tests/unit/support/testing.h"

#include <inttypes.h>

#include "tests/unit/support/workload.h"

#define ASK(round, n, every)                                                                                 \
    g_auto(Answer) answer = ask(workload_script(round, n, every, 1), "request", MEASURE_AUTO)

/* Leaves the request open, with arguments that have nothing to do with its speed. */
static void begin_request(Workload *w) {
    begin(w, "request");
    script_add(w->script, "arg sequence %d; arg token t%u; arg shard %d; arg load %f; arg version 3",
               w->index, g_rand_int(w->random), g_rand_int_range(w->random, 0, 4), g_rand_double(w->random));
    pass(w, w->slow ? 3000 : 1000);
}

static const Correlation *only_correlation(const Answer *answer, CorrelationKind kind) {
    assert_int_equal(answer->explanation->correlations->len, 1);
    const Correlation *correlation = (Correlation *)answer->explanation->correlations->data;
    assert_int_equal(correlation->kind, kind);
    assert_in_range(100 * correlation->rate[GROUP_SLOW], 100, 100);
    return correlation;
}

static void one_table(Workload *w) {
    begin_request(w);
    begin(w, "query");
    script_add(w->script, "arg table %s", w->slow ? "orders" : w->index % 2 ? "users" : "items");
    end(w);
    end(w);
}

static void assert_names_table(const Answer *answer) {
    const Correlation *correlation = only_correlation(answer, CORRELATION_EQUAL);
    assert_string_equal(correlation->span, "query");
    assert_string_equal(correlation->key, "table");
    assert_int_equal(correlation->value.size, 6);
    assert_memory_equal(correlation->value.bytes, "orders", 6);
}

TEST(a_value_on_a_descendant) {
    ASK(one_table, 1000, 100);
    assert_names_table(&answer);
}

TEST(a_value_of_the_only_slow_instance) {
    ASK(one_table, 300, 300);
    assert_names_table(&answer);
}

static void one_table_among_jitter(Workload *w) {
    begin_request(w);
    pass(w, w->index % 100 == 1 ? 400 : 0);
    script_add(w->script, "arg table %s", w->slow ? "orders" : "users");
    end(w);
}

TEST(a_value_of_the_few_that_are_far_slower_than_the_other_slow_ones) {
    ASK(one_table_among_jitter, 2000, 1000);
    assert_int_equal(answer.explanation->overview.n_slow, 20);
    assert_int_equal(only_correlation(&answer, CORRELATION_EQUAL)->n_peak, 2);
}

static void many_rows(Workload *w) {
    begin_request(w);
    script_add(w->script, "arg rows %d", g_rand_int_range(w->random, 1, 100) + (w->slow ? 5000 : 0));
    end(w);
}

TEST(a_range_of_large_numbers) {
    ASK(many_rows, 1000, 100);
    const Correlation *correlation = only_correlation(&answer, CORRELATION_AT_LEAST);
    assert_string_equal(correlation->key, "rows");
    assert_in_range(correlation->value.real, 5001, 5099);
    assert_in_range(correlation->typical_median, 30, 70);
}

TEST(a_far_out_number_of_the_only_slow_instance) {
    ASK(many_rows, 300, 300);
    assert_string_equal(only_correlation(&answer, CORRELATION_AT_LEAST)->key, "rows");
}

static void little_memory(Workload *w) {
    begin_request(w);
    script_add(w->script, "arg free %f", g_rand_double(w->random) + (w->slow ? 0 : 2));
    end(w);
}

TEST(a_range_of_small_numbers) {
    ASK(little_memory, 1000, 100);
    assert_true(only_correlation(&answer, CORRELATION_AT_MOST)->value.real < 1);
}

static void retried(Workload *w) {
    begin_request(w);
    script_add(w->script, "mark %s %" PRId64, w->slow ? "retry" : "done", w->now);
    end(w);
}

TEST(a_mark) {
    ASK(retried, 1000, 100);
    assert_string_equal(only_correlation(&answer, CORRELATION_MARK)->key, "retry");
}

static void one_thread(Workload *w) {
    script_add(w->script, "thread %d", w->slow ? 3 : 1 + w->index % 4);
    begin_request(w);
    end(w);
}

TEST(a_thread) {
    ASK(one_thread, 2000, 100);
    assert_int_equal(tables_thread(capture_tables(answer.capture),
                                   only_correlation(&answer, CORRELATION_THREAD)->value.natural)
                         ->tid,
                     3);
}

static void one_process(Workload *w) {
    int pid = w->slow ? 300 : 100 * (1 + w->index % 2);
    script_add(w->script, "process %d; thread %d", pid, pid + w->index / 100);
    begin_request(w);
    end(w);
}

TEST(a_process) {
    ASK(one_process, 2000, 100);
    assert_int_equal(tables_process(capture_tables(answer.capture),
                                    only_correlation(&answer, CORRELATION_PROCESS)->value.natural)
                         ->pid,
                     300);
}

/* The slow ones come last, so they have the highest sequence numbers,
 * and make many calls with random keys. */
static void coincidences(Workload *w) {
    w->slow = w->index >= 390;
    script_add(w->script, "thread %d", g_rand_int_range(w->random, 1, 4));
    begin_request(w);
    for (int i = 0; i < (w->slow ? 50 : 1); i++) {
        begin(w, "fetch");
        script_add(w->script, "arg key %d; arg colour c%d", g_rand_int_range(w->random, 0, 1000000),
                   g_rand_int_range(w->random, 0, 20));
        end(w);
    }
    end(w);
}

TEST(ids_noise_and_more_calls_raise_no_alarm) {
    for (uint32_t seed = 0; seed < 40; seed++) {
        g_auto(Answer) answer =
            ask(workload_script(coincidences, seed % 2 ? 400 : 391, 0, seed), "request", MEASURE_AUTO);
        assert_true(answer.explanation->overview.n_slow > 0);
        if (answer.explanation->correlations->len > 0)
            fail_msg("seed %u blames %s", seed,
                     ((Correlation *)answer.explanation->correlations->data)->key ?: "a thread");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_on_a_descendant),
        cmocka_unit_test(a_value_of_the_only_slow_instance),
        cmocka_unit_test(a_value_of_the_few_that_are_far_slower_than_the_other_slow_ones),
        cmocka_unit_test(a_range_of_large_numbers),
        cmocka_unit_test(a_far_out_number_of_the_only_slow_instance),
        cmocka_unit_test(a_range_of_small_numbers),
        cmocka_unit_test(a_mark),
        cmocka_unit_test(a_thread),
        cmocka_unit_test(a_process),
        cmocka_unit_test(ids_noise_and_more_calls_raise_no_alarm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
