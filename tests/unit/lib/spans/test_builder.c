#include "tests/unit/support/testing.h"

#include "daemon/lib/base/limit.h"
#include "daemon/lib/capture/chunk_writer.h"
#include "daemon/lib/spans/arg_list.h"
#include "daemon/lib/spans/builder.h"
#include "daemon/lib/spans/tee.h"
#include "tests/unit/support/script.h"

#define assert_stream(script, expected) assert_walk(script, "", expected)

TEST(spans_are_whole_across_chunks) {
    assert_stream("B a 10; arg k 1; B b 20; flush; arg s text; E 30; flush; arg k 2.5; E 40",
                  "a[10 b[20 b]30{s=text} a]40{k=1,k=2.5}");
}

TEST(a_reused_level_keeps_nothing_of_the_span_before) {
    assert_stream("B a 1; tick 5; arg k 1; gap 2 1 1; E 4; X b 5 6", "a[1 gap@2<a..3#1 a]4!TG{k=1} b[5 b]6");
}

TEST(unmatched_begins_and_ends_are_flagged) {
    assert_stream("X a 10 20; E 25; B b 30; mark m 35",
                  "a[10 a]20 (unknown)[20 (unknown)]25!B b[30 m@35<b b]35!E");
    assert_stream("unknown a 5; inherit b 1; E 7; B c 8; abandon 9 2", "a[5 b[1 b]7!G c[8 c]9!E a]9!BEG");
}

TEST(an_open_span_lasts_as_long_as_its_thread_is_known_to) {
    assert_stream("B a 1; mark m 2; end 50", "a[1 m@2<a a]50!E");
    assert_stream("B a 1; mark m 2; exit; end 50", "a[1 m@2<a a]2!E");
}

TEST(a_hole_changes_no_parent_and_no_length) {
    assert_stream("B a 0; B b 1; mark m 2; flush; E 3; B c 4; drop; X d 5 6; E 7; E 8",
                  "a[0 b[1 m@2<b b]2!E gap@2<a..5#0 c[4 d[5 d]6 c]7!G a]8!G");
    assert_stream("B a 0; X b 1 2; drop; X c 5 6; E 7", "a[0 c[5 c]6 a]7!G");
}

TEST(an_argument_with_no_span_becomes_a_mark) {
    assert_stream("X a 1 2; arg rows 3", "a[1 a]2 rows@2{rows=3}");
}

TEST(counters_follow_time_across_threads_within_a_process) {
    assert_stream(
        "add n 1 1; add x/n 5 1; add n 9 0.5; thread 2; set n 3 10; add n 7 -4; process 2; add n 4 1",
        "n@1=1 n@3=10 n@4=1 n@5=11 n@7=7 n@9=7.5");
    assert_stream("add n 1 9223372036854775807; add n 2 1", "n@1=9223372036854775807 n@2=9.22337e+18");
    assert_stream("base n 5 100; base idle 1 7; set n 3 1; add n 4 2; add n 6 1", "idle@3=7 n@5=102 n@6=103");
}

TEST(explicit_times_may_come_out_of_order) {
    assert_stream("X a @50 @60; X b @10 @20; X c @30 @25", "a[50 a]60!X b[10 b]20!X c[30 c]30!X");
    assert_stream("set n 10 1; flush; X a 20 21; flush; X a 30 31; set n @5 2",
                  "a[20 a]21 a[30 a]31 n@5=2 n@10=1");
}

TEST(async_spans_pair_by_process_name_and_id) {
    assert_stream(
        "async-begin r 1 7; next-arg k 1; async-begin r 2 7; async-begin s 3 7; thread 2; next-arg k 2;"
        "async-end r 4 7; async-end r 5 7; process 2; async-end s 6 7; end 9",
        "r[1 r[2 s[3 r]4!A{k=1,k=2} r]5!A s[6 s]6!BA s]9!EA");
}

TEST(probes_nest_with_manual_spans) {
    assert_stream("B a 0; B c 20; flush; arg k 1; E 30; E 50; stream probes; B f 10; arg r 2; E 40",
                  "a[0 f[10 c[20 c]30{k=1} f]40{r=2} a]50");
}

TEST(streams_that_overlap_keep_both_lengths) {
    assert_stream("X manual 20 40; X next 50 60; stream probes; X f 10 30",
                  "f[10 manual[20 manual]40!X f]30 next[50 next]60");
}

TEST(time_off_the_cpu_is_charged_to_the_spans_it_fell_in) {
    assert_stream(
        "B a 0; X b 10 50; E 90; state 20 blocked; state 40 running; state 60 preempted; state 65 running;"
        "sample 70 3 f,g",
        "a[0 b[10 blocked@20<b..40 b]50!S(preempted=0/0,blocked=20/20) running@40<a..60 preempted@60<a..65 "
        "sample@70<a/f/g#3 a]90!S(preempted=5/5,blocked=0/20) running@65..90");
}

TEST(an_error_fails_the_innermost_span_alone) {
    assert_stream("error early; B a 0; B b 1; error first; flush; error second; E 2; X c 3 4; E 5",
                  "a[0 b[1 b]2!F'second' c[3 c]4 a]5");
}

TEST(a_trace_context_covers_its_span_and_those_below) {
    const char *script =
        "B a 0; context abcdefghijklmnop 7; X b 1 2; B c 3; context short 1; E 4; E 5; X d 6 7";
    assert_stream(script,
                  "a[0 b[1 b]2^abcdefghijklmnop-7 c[3 c]4^abcdefghijklmnop-7 a]5^abcdefghijklmnop-7 d[6 d]7");
    assert_walk(script, "filter=b", "b[1 b]2^abcdefghijklmnop-7");
}

TEST(a_wait_has_its_reason_until_the_wake_up) {
    const char *script = "B a 0; X b 10 50; E 60; state 20 blocked; wait 20 3 futex mutex; wake 35 9 holder;"
                         "stream sched; flush; state 40 running";
    assert_stream(
        script,
        "a[0 b[10 wake@35<b#9:holder blocked@20<b..35 preempted@35<b..40 futex@20<b..35..40#3:mutex "
        "b]50!S(wait3=15/15)(preempted=5/5,blocked=15/15) a]60!S(wait3=0/15)(preempted=0/5,blocked=0/15) running@40..60");
    assert_walk(script, "filter=a min-duration=55ns",
                "a[0 wake@35<a#9:holder blocked@20<a..35 preempted@35<a..40 futex@20<a..35..40#3:mutex "
                "a]60!S(wait3=15/15)(preempted=5/5,blocked=15/15) running@40..60");
}

TEST(samples_of_both_formats_have_one_form) {
    const char *script = "sample 1 3 f,g; stack 2 4 f,g; stack 3 5 ...,g";
    assert_stream(script, "sample@1/f/g#3 sample@2/f/g#4(stack) sample@3/.../g#5(stack)");
    assert_walk(script, "filter=g", "sample@1/g#3 sample@2/g#4 sample@3/.../g#5(stack)");
}

/* Keeps in `user` a multiple of each span's depth, which it can know only from the parent's slot. */
typedef struct Branch {
    SpanSink sink;
    uint64_t step, n_checks;
} Branch;

static void branch_begin(SpanSink *sink, Span *span) {
    assert_int_equal(span->user.number, 0);
    span->user.number = (span->parent ? span->parent->user.number : 0) + ((Branch *)sink)->step;
}

static void branch_end(SpanSink *sink, Span *span) {
    assert_int_equal(span->user.number, (span->depth + 1) * ((Branch *)sink)->step);
    ((Branch *)sink)->n_checks++;
}

static void branch_flow(SpanSink *sink, const Moment *at, G_GNUC_UNUSED uint64_t id,
                        G_GNUC_UNUSED bool outgoing) {
    branch_end(sink, at->span);
}

TEST(each_branch_of_a_tee_has_its_own_slots) {
    g_autoptr(Capture) capture =
        capture_from_script("B a 0; B b 1; flow-out 2 1; X c 3 4; E 5; X d 6 7; E 8");
    Branch first = { { branch_begin, branch_end }, 3 },
           second = { { branch_begin, branch_end, .flow = branch_flow }, 5 };
    g_autoptr(Tee) tee = tee_new((SpanSink *[]){ &first.sink, &second.sink }, 2);
    assert_true(query_walk(&(Query){ 0 }, capture, &tee->sink, NULL));
    assert_int_equal(first.n_checks, 4);
    assert_int_equal(second.n_checks, 5);
}

typedef struct Probe {
    SpanSink sink;
    uint64_t n_spans, n_incomplete;
    uint32_t max_depth, max_args, last_key;
    int64_t self_ns;
} Probe;

static void probe_end(SpanSink *sink, Span *span) {
    Probe *probe = (Probe *)sink;
    probe->n_spans++;
    probe->n_incomplete += (span->flags & SPAN_INCOMPLETE) != 0;
    probe->max_depth = MAX(probe->max_depth, span->depth);
    probe->self_ns += span_self_time(span);
    probe->max_args = MAX(probe->max_args, span->n_args);
    probe->last_key = span->n_args ? span->args[span->n_args - 1].key : probe->last_key;
}

static Probe probe_script(Script *script, const Query *query) {
    g_autoptr(Capture) capture = script_finish(script);
    Probe probe = { { .end = probe_end } };
    assert_true(query_walk(query, capture, &probe.sink, NULL));
    return probe;
}

TEST(a_hundred_thousand_scopes_nest) {
    for (int64_t min_ns = 0; min_ns <= 100000; min_ns += 100000) {
        Script *script = script_new();
        for (int64_t ns = 0; ns < 200000; ns++)
            script_add_event(script, &(Event){ ns < 100000 ? EVENT_BEGIN : EVENT_END, .ns = ns });
        Probe probe = probe_script(script, &(Query){ .min_duration_ns = min_ns });
        assert_int_equal(probe.n_spans, 100000 - min_ns / 2);
        assert_int_equal(probe.max_depth, probe.n_spans - 1);
        assert_int_equal(probe.n_incomplete, 0);
        assert_int_equal(probe.self_ns, 199999);
    }
}

TEST(too_many_arguments_are_cut_visibly) {
    Script *script = script_new();
    script_add(script, "B a 0");
    for (unsigned i = 0; i < limits.span_args + 100; i++)
        script_add(script, "arg k text");
    Probe probe = probe_script(script, &(Query){ 0 });
    assert_int_equal(probe.max_args, limits.span_args + 1);
    assert_int_equal(probe.last_key, 0);
}

static bool add_bytes(Builder *builder, uint64_t sequence, const char *bytes, size_t size) {
    g_autofree Chunk *chunk = g_malloc0(sizeof(Chunk) + size);
    chunk->info = (ChunkInfo){ .thread = 1, .sequence = sequence };
    chunk->size = size;
    memcpy(chunk->data, bytes, size);
    return builder_add_chunk(builder, chunk);
}

static void count_open(void *count, G_GNUC_UNUSED Span *span) {
    ++*(int *)count;
}

TEST(unknown_operations_are_skipped_and_a_fault_costs_only_the_rest_of_its_chunk) {
    g_autoptr(Tables) tables = tables_new();
    Probe probe = { { .end = probe_end } };
    g_autoptr(Builder) builder = builder_new(tables, &probe.sink);
    assert_true(add_bytes(builder, 0,
                          "\x05\x01"
                          "\x83\x01\x01\xff"
                          "\x14",
                          7));
    assert_int_equal(probe.self_ns, 10);

    assert_false(add_bytes(builder, 1, "\x05\x01\x05\x80", 4));
    int n_open = 0;
    builder_visit_open(builder, count_open, &n_open);
    assert_int_equal(n_open, 1);

    assert_true(add_bytes(builder, 2, "\x05\x01\x02", 3));
    assert_int_equal(probe.n_spans, 3);
    assert_int_equal(probe.n_incomplete, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_are_whole_across_chunks),
        cmocka_unit_test(a_reused_level_keeps_nothing_of_the_span_before),
        cmocka_unit_test(unmatched_begins_and_ends_are_flagged),
        cmocka_unit_test(an_open_span_lasts_as_long_as_its_thread_is_known_to),
        cmocka_unit_test(a_hole_changes_no_parent_and_no_length),
        cmocka_unit_test(an_argument_with_no_span_becomes_a_mark),
        cmocka_unit_test(counters_follow_time_across_threads_within_a_process),
        cmocka_unit_test(explicit_times_may_come_out_of_order),
        cmocka_unit_test(async_spans_pair_by_process_name_and_id),
        cmocka_unit_test(probes_nest_with_manual_spans),
        cmocka_unit_test(streams_that_overlap_keep_both_lengths),
        cmocka_unit_test(time_off_the_cpu_is_charged_to_the_spans_it_fell_in),
        cmocka_unit_test(an_error_fails_the_innermost_span_alone),
        cmocka_unit_test(a_trace_context_covers_its_span_and_those_below),
        cmocka_unit_test(a_wait_has_its_reason_until_the_wake_up),
        cmocka_unit_test(samples_of_both_formats_have_one_form),

        cmocka_unit_test(each_branch_of_a_tee_has_its_own_slots),
        cmocka_unit_test(a_hundred_thousand_scopes_nest),
        cmocka_unit_test(too_many_arguments_are_cut_visibly),
        cmocka_unit_test(unknown_operations_are_skipped_and_a_fault_costs_only_the_rest_of_its_chunk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
