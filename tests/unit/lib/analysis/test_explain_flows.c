/* Causes on other threads and in other processes. */
#include "tests/unit/support/testing.h"

#include <inttypes.h>

#include "tests/unit/support/workload.h"

#define ASK(round) g_auto(Answer) answer = ask(workload_script(round, 600, 100, 1), "request", MEASURE_AUTO)
#define FRONT "process 10 front; thread 10 main"
#define POOL "process 10 front; thread 11 pool"
#define STORE "process 20 store; thread 20 disk"

static void on(Workload *w, const char *thread) {
    script_add(w->script, "%s", thread);
}

static int id_of(const Workload *w, int number) {
    return 1000 + 10 * w->index + number;
}

static void start_waiting(Workload *w) {
    on(w, FRONT);
    begin(w, "request");
    decoys(w);
    begin(w, "call");
    flow(w, "out", id_of(w, 0));
}

static void stop_waiting(Workload *w) {
    on(w, FRONT);
    pass(w, 5);
    end(w);
    end(w);
    pass(w, 100);
}

static void take_job(Workload *w, const char *thread, const char *name, int number, int64_t queued_us) {
    on(w, thread);
    pass(w, queued_us);
    begin(w, name);
    flow(w, "in", id_of(w, number));
}

static void slow_worker(Workload *w) {
    start_waiting(w);
    take_job(w, POOL, "job", 0, 50);
    work(w, "hash", 4000);
    work(w, "compress", w->slow ? 5100 : 100);
    end(w);
    stop_waiting(w);
}

TEST(a_slow_worker_replaces_the_wait_for_it) {
    ASK(slow_worker);
    const Cause *cause = assert_first_cause(&answer, "request/call/job/compress", ACTIVITY_SELF, 5000);
    uint32_t thread = g_array_index(cause->path, PathPart, 2).thread;
    assert_string_equal(tables_thread(capture_tables(answer.capture), thread)->name, "pool");
}

static void long_queue(Workload *w) {
    start_waiting(w);
    take_job(w, POOL, "job", 0, w->slow ? 6050 : 50);
    work(w, "hash", 4000);
    end(w);
    stop_waiting(w);
}

TEST(the_wait_in_a_queue) {
    ASK(long_queue);
    assert_first_cause(&answer, "request/call/job", ACTIVITY_QUEUED, 6000);
}

static void two_hops_with_replies(Workload *w) {
    start_waiting(w);
    take_job(w, POOL, "job", 0, 50);
    flow(w, "out", id_of(w, 1));
    take_job(w, STORE, "put", 1, 50);
    work(w, "fsync", w->slow ? 8000 : 1000);
    flow(w, "out", id_of(w, 2));
    int64_t replied = w->now;
    work(w, "tidy", 90);
    end(w);

    w->now = replied;
    on(w, POOL);
    pass(w, 20);
    flow(w, "in", id_of(w, 2));
    flow(w, "out", id_of(w, 3));
    end(w);
    on(w, FRONT);
    pass(w, 20);
    flow(w, "in", id_of(w, 3));
    stop_waiting(w);
}

TEST(two_hops_into_another_process) {
    ASK(two_hops_with_replies);
    assert_first_cause(&answer, "request/call/job/put/fsync", ACTIVITY_SELF, 7000);
}

/* The many events make the replay release what it holds in several batches. */
static void busy_pipeline(Workload *w) {
    start_waiting(w);
    take_job(w, POOL, "decode", 0, 50);
    for (int i = 0; i < 150; i++)
        work(w, "block", 2);
    flow(w, "out", id_of(w, 1));
    end(w);
    take_job(w, STORE, "store", 1, w->slow ? 4050 : 50);
    pass(w, 500);
    end(w);
    stop_waiting(w);
}

TEST(a_queue_further_down_a_pipeline) {
    ASK(busy_pipeline);
    assert_first_cause(&answer, "request/call/decode/store", ACTIVITY_QUEUED, 4000);
}

static void straggler(Workload *w) {
    start_waiting(w);
    flow(w, "out", id_of(w, 1));
    int64_t sent = w->now;
    take_job(w, POOL, "steady", 0, 50);
    pass(w, 900);
    end(w);
    w->now = sent;
    take_job(w, STORE, "shard", 1, 50);
    pass(w, w->slow ? 6000 : 1000);
    end(w);
    stop_waiting(w);
}

TEST(parallel_jobs_are_not_counted_twice) {
    ASK(straggler);
    assert_first_cause(&answer, "request/call/shard", ACTIVITY_SELF, 5000);
}

static void two_jobs_in_turn(Workload *w) {
    start_waiting(w);
    flow(w, "out", id_of(w, 1));
    take_job(w, POOL, "first", 0, 50);
    pass(w, w->slow ? 6000 : 1000);
    end(w);
    take_job(w, POOL, "second", 1, 5);
    pass(w, 1000);
    end(w);
    stop_waiting(w);
}

TEST(a_job_that_holds_up_the_next_is_the_cause_and_not_the_queue) {
    ASK(two_jobs_in_turn);
    assert_first_cause(&answer, "request/call/first", ACTIVITY_SELF, 5000);
}

static void background_job(Workload *w) {
    on(w, FRONT);
    begin(w, "request");
    flow(w, "out", id_of(w, 0));
    int64_t sent = w->now;
    take_job(w, POOL, "audit", 0, 50);
    pass(w, 4000);
    end(w);

    w->now = sent;
    on(w, FRONT);
    work(w, "sort", w->slow ? 6000 : 1000);
    end(w);
    pass(w, 5000);
}

TEST(a_job_that_nobody_waits_for_is_not_blamed) {
    ASK(background_job);
    assert_first_cause(&answer, "request/sort", ACTIVITY_SELF, 5000);
}

static void launch(Workload *w) {
    on(w, FRONT);
    begin(w, "request");
    flow(w, "out", id_of(w, 0));
    int64_t sent = w->now;
    work(w, "load", w->slow ? 5010 : 10);
    end(w);

    w->now = sent;
    take_job(w, POOL, "kernel", 0, 4500);
    pass(w, 10);
    end(w);
    pass(w, 1000);
}

TEST(a_job_that_typical_instances_do_not_even_see_begin_is_not_blamed) {
    ASK(launch);
    assert_first_cause(&answer, "request/load", ACTIVITY_SELF, 5000);
}

static void worker_loop(Workload *w) {
    on(w, POOL);
    if (w->index == 0)
        begin(w, "loop");
    start_waiting(w);
    on(w, POOL);
    pass(w, 50);
    flow(w, "in", id_of(w, 0));
    work(w, "job", w->slow ? 4000 : 1000);
    stop_waiting(w);
}

TEST(a_worker_that_takes_flows_in_one_long_span) {
    ASK(worker_loop);
    assert_first_cause(&answer, "request/call/loop/job", ACTIVITY_SELF, 3000);
}

static void async_event(Workload *w, const char *which) {
    script_add(w->script, "async-%s request %" PRId64 " %d", which, w->now, w->index);
}

static void async_request(Workload *w, bool with_flow, int64_t queued_us, int64_t lookup_us) {
    on(w, FRONT);
    begin(w, "accept");
    pass(w, 1);
    script_add(w->script, "next-arg tenant %s", w->slow ? "acme" : "other");
    async_event(w, "begin");
    if (with_flow)
        flow(w, "out", id_of(w, 0));
    end(w);

    on(w, POOL);
    pass(w, queued_us);
    begin(w, "handle");
    if (with_flow)
        flow(w, "in", id_of(w, 0));
    decoys(w);
    work(w, "lookup", lookup_us);
    async_event(w, "end");
    work(w, "clean", 9000);
    end(w);
}

static void async_with_flow(Workload *w) {
    async_request(w, true, 50, w->slow ? 3100 : 100);
}

static void async_without_flow(Workload *w) {
    async_request(w, false, 50, w->slow ? 3100 : 100);
}

static void async_queued(Workload *w) {
    async_request(w, false, w->slow ? 3050 : 50, 100);
}

TEST(an_async_span_follows_its_flow) {
    ASK(async_with_flow);
    assert_first_cause(&answer, "request/handle/lookup", ACTIVITY_SELF, 3000);
    assert_int_equal(answer.explanation->correlations->len, 1);
    assert_string_equal(((Correlation *)answer.explanation->correlations->data)->key, "tenant");
}

TEST(an_async_span_without_flows_is_tied_to_where_it_ends) {
    ASK(async_without_flow);
    assert_first_cause(&answer, "request/handle/lookup", ACTIVITY_SELF, 3000);
}

TEST(an_async_span_that_waits_in_a_queue) {
    ASK(async_queued);
    assert_first_cause(&answer, "request/handle", ACTIVITY_QUEUED, 3000);
}

static void async_on_one_thread(Workload *w) {
    async_event(w, "begin");
    work(w, "parse", w->slow ? 2100 : 100);
    decoys(w);
    async_event(w, "end");
}

TEST(an_async_span_around_plain_ones) {
    ASK(async_on_one_thread);
    assert_first_cause(&answer, "request/parse", ACTIVITY_SELF, 2000);
}

static void random_event(Workload *w) {
    static const char *const names[] = { "request", "a", "b" };
    static const char *const states[] = { "running", "blocked", "preempted" };
    int choice = g_rand_int_range(w->random, 0, 14), id = g_rand_int_range(w->random, 0, 3);
    script_add(w->script, "thread %d", g_rand_int_range(w->random, 1, 4));
    pass(w, g_rand_int_range(w->random, 0, 3));
    if (w->index == 0)
        work(w, "request", 1);
    else if (choice < 3)
        begin(w, names[id]);
    else if (choice < 7)
        end(w);
    else if (choice < 10)
        flow(w, choice < 9 ? "in" : "out", id);
    else if (choice == 10)
        script_add(w->script, "async-%s request %" PRId64 " %d", g_rand_boolean(w->random) ? "begin" : "end",
                   w->now, id);
    else if (choice == 11)
        script_add(w->script, "stream sched; state %" PRId64 " %s; stream client", w->now, states[id]);
    else if (choice == 12)
        script_add(w->script, "B %s @%" PRId64 "; E @%" PRId64, names[id], w->now - 9000, w->now + 4000 * id);
    else
        script_add(w->script, "arg key %s; flush", names[id]);
}

/* Whatever the events, the causes cover the difference, and no moment of an instance is charged twice. */
TEST(random_events_are_charged_once) {
    unsigned n_explained = 0;
    for (uint32_t seed = 0; seed < 200; seed++) {
        Measure measure = seed % 2 ? MEASURE_LENGTH : MEASURE_PERIOD;
        g_auto(Answer) answer = ask(workload_script(random_event, 1000, 0, seed), "request", measure);
        const GArray *causes = answer.explanation->causes;
        const double *mean_ns = answer.explanation->overview.mean_ns;
        double charged_ns = 0;
        for (unsigned i = 0; i < causes->len; i++) {
            const Cause *cause = &g_array_index(causes, Cause, i);
            assert_true(cause->extra_ns / cause->share > mean_ns[GROUP_SLOW] - mean_ns[GROUP_TYPICAL] - 1);
            assert_true(i == 0 || cause->extra_ns <= cause[-1].extra_ns);
            charged_ns += cause->ns[GROUP_SLOW];
        }
        assert_true(charged_ns < mean_ns[GROUP_SLOW] + 1);
        n_explained += causes->len > 0;
    }
    assert_true(n_explained > 150);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_worker_replaces_the_wait_for_it),
        cmocka_unit_test(the_wait_in_a_queue),
        cmocka_unit_test(two_hops_into_another_process),
        cmocka_unit_test(a_queue_further_down_a_pipeline),
        cmocka_unit_test(parallel_jobs_are_not_counted_twice),
        cmocka_unit_test(a_job_that_holds_up_the_next_is_the_cause_and_not_the_queue),
        cmocka_unit_test(a_job_that_nobody_waits_for_is_not_blamed),
        cmocka_unit_test(a_job_that_typical_instances_do_not_even_see_begin_is_not_blamed),
        cmocka_unit_test(a_worker_that_takes_flows_in_one_long_span),
        cmocka_unit_test(an_async_span_follows_its_flow),
        cmocka_unit_test(an_async_span_without_flows_is_tied_to_where_it_ends),
        cmocka_unit_test(an_async_span_that_waits_in_a_queue),
        cmocka_unit_test(an_async_span_around_plain_ones),
        cmocka_unit_test(random_events_are_charged_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
