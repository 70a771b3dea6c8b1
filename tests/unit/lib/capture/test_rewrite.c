/* What makes new captures out of old ones: merging, the export to .traced, --stable-ids and --fit. */
#include "tests/unit/support/testing.h"

#include <sys/mman.h>

#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/export/export.h"
#include "daemon/lib/import/import.h"
#include "tests/unit/support/script.h"

#define EVERYTHING                                                                                           \
    "base n 0 100; B a 10; tick 50; arg k v; next-arg x 1.5; mark m 11; flow-out 12 7; add n 13 2; flush;"   \
    "next-arg y 2; async-begin r 14 3; X b @2 @4; gap 15 2 9; set n 19 5; add n 20 1; E 30; B open 40;"      \
    "thread 2; async-end r 35 3; X c 36 39; state 37 blocked; state 38 running; sample 38 5 f,g; end 50"

static Capture *merge_scripts(const char *first, const char *second) {
    return capture_merge((Capture *[]){ capture_from_script(first), capture_from_script(second) }, 2, NULL);
}

#define assert_describes(capture, expected)                                                                  \
    do {                                                                                                     \
        g_autofree char *text = describe_walk(capture, "");                                                  \
        assert_string_equal(text, expected);                                                                 \
    } while (0)

static Capture *export_again(Capture *capture, const Query *query, ExportOptions options,
                             GPtrArray *warnings) {
    int fd = memfd_create("export", MFD_CLOEXEC);
    options.format = "traced";
    assert_true(export_run(capture, query, &options, fd, "copy", warnings, NULL));
    return import_open(fd, "copy", NULL);
}

/* Whether a flow that the first source sends reaches the second, whose ids otherwise stay its own. */
static bool flow_crosses(const char *first, const char *second, uint64_t id) {
    g_autofree char *a = g_strdup_printf("%s; flow-out 10 %" G_GUINT64_FORMAT "; mark m 20", first, id);
    g_autofree char *b = g_strdup_printf("%s; flow-in 30 %" G_GUINT64_FORMAT, second, id);
    g_autoptr(Capture) merged = merge_scripts(a, b);
    uint64_t sent = 0, received = 0;
    for (guint i = 0; i < capture_chunks(merged)->len; i++) {
        g_autoptr(Chunk) chunk = capture_read_chunk(merged, i);
        ChunkReader reader;
        chunk_reader_init(&reader, chunk, 0, NULL);
        for (Event event; chunk_reader_next(&reader, &event);)
            if (event.kind != EVENT_MARK)
                *(event.kind == EVENT_FLOW_OUT ? &sent : &received) = event.id;
    }
    assert_int_equal(sent, id);
    assert_int_equal((uint32_t)received, (uint32_t)id);
    return sent == received;
}

TEST(flow_ids_of_unrelated_sources_stay_two) {
    const uint64_t unique = UINT64_C(1) << 60;
    assert_false(flow_crosses("process 1", "process 1", unique));
    assert_false(flow_crosses("identity 1", "identity 2", 7));
    assert_true(flow_crosses("identity 1", "identity 2", unique));
    assert_true(flow_crosses("identity 1", "identity 1", 7));

    const char *first = "host a; clock 0 1000; identity 1";
    assert_true(flow_crosses(first, "host a; clock 0 1000; identity 2; mark m 15", 7));
    assert_false(flow_crosses(first, "host a; clock 0 1000; identity 2; mark m 25", 7));
    assert_false(flow_crosses(first, "host b; clock 0 1000; identity 2; mark m 15", 7));
}

TEST(overlapping_snapshots_are_not_doubled) {
    g_autoptr(Capture) merged = merge_scripts(
        "session s; identity 7; base n 9 1; B main 0; add n 1 1; X a 2 9; drop; add n 10 1; X b 11 12; X c 20 21; E 30",
        "session s; identity 7; B main 0; add n 1 1; X a 2 9; flush; add n 10 1; X b 11 12");
    assert_describes(merged, "main[0 a[2 a]9 b[11 b]12 c[20 c]21 main]30 n@1=1 n@10=2");
    assert_int_equal(tables_n_threads(capture_tables(merged)), 2);
    assert_int_equal(capture_warnings(merged)->len, 0);
}

TEST(counters_carry_on_within_one_process_only) {
    g_autoptr(Capture) same = merge_scripts("identity 7; add n 1 5", "identity 7; add n 10 2");
    assert_describes(same, "n@1=5 n@10=7");
    g_autoptr(Capture) other = merge_scripts("identity 7; add n 1 5", "identity 8; add n 10 2");
    assert_describes(other, "n@1=5 n@10=2");
    g_autoptr(Capture) apart = merge_scripts("identity 7; add n 1 5", "identity 7; base n 8 50; add n 10 2");
    assert_describes(apart, "n@1=5 n@8=50 n@10=52");
}

TEST(wall_clocks_align_hosts_but_do_not_disturb_one_host) {
    g_autoptr(Capture) hosts =
        merge_scripts("host a; clock 1000 5000; X a 1000 1010", "host b; clock 10 5100; X b 10 20");
    assert_describes(hosts, "a[1000 a]1010 b[1100 b]1110");
    assert_string_equal(tables_process(capture_tables(hosts), 2)->host, "b");
    g_autoptr(Capture) one =
        merge_scripts("host a; clock 1000 5000; X a 1000 1010", "host a; clock 2000 6077; X b 2000 2010");
    assert_describes(one, "a[1000 a]1010 b[2000 b]2010");
}

TEST(a_span_left_open_ends_with_its_own_source) {
    g_autoptr(Capture) merged = merge_scripts("B a 0; end 10", "X b 100 200");
    assert_describes(merged, "a[0 a]10!E b[100 b]200");
}

static int compare_words(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Threads may interleave differently once the chunks are cut anew. */
static char *sorted_words(Capture *capture) {
    g_autofree char *text = describe_walk(capture, "");
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    qsort(words, g_strv_length(words), sizeof(char *), compare_words);
    return g_strjoinv(" ", words);
}

TEST(a_copy_holds_the_same_spans_and_totals) {
    g_autoptr(Capture) original = capture_from_script(EVERYTHING);
    g_autoptr(Capture) copy = export_again(original, &(Query){ 0 }, (ExportOptions){ .gzip = true }, NULL);
    g_autofree char *expected = sorted_words(original), *actual = sorted_words(copy);
    assert_string_equal(actual, expected);
    assert_int_equal(capture_summary(copy).n_events, capture_summary(original).n_events);
    assert_int_equal(capture_summary(copy).n_lost, 9);
}

TEST(a_copy_of_a_time_range_keeps_what_was_cut_incomplete) {
    g_autoptr(Capture) original = capture_from_script(EVERYTHING);
    g_autoptr(Capture) copy =
        export_again(original, &(Query){ .from = "19ns", .to = "35ns" }, (ExportOptions){ 0 }, NULL);
    assert_describes(copy, "a[21 a]30!BT{k=v} n@21=6 c[36 c]37!ES r[35 r]35!BA");
    assert_int_equal(capture_summary(copy).begin_ns, 21);
}

TEST(a_filtered_copy_keeps_every_kind_of_event) {
    g_autoptr(Capture) original = capture_from_script(EVERYTHING);
    g_autoptr(Capture) copy = export_again(original, &(Query){ .from = "0" }, (ExportOptions){ 0 }, NULL);
    g_autofree char *expected = sorted_words(original), *actual = sorted_words(copy);
    assert_string_equal(actual, expected);
}

TEST(a_filtered_copy_ends_on_the_right_value_when_times_tie) {
    g_autoptr(Capture) original = capture_from_script("set n 20 5; add n 20 1");
    g_autoptr(Capture) copy = export_again(original, &(Query){ .from = "0" }, (ExportOptions){ 0 }, NULL);
    g_autofree char *text = describe_walk(copy, "");
    assert_true(g_str_has_suffix(text, "n@20=6"));
}

TEST(stable_ids_follow_the_order_of_creation) {
    g_autoptr(Capture) original =
        capture_from_script("process 900; thread 950; X a 0 1; process 700; thread 702; X a 1 2;"
                            "thread 700; X a 2 3; thread 701; X a 3 4");
    g_autoptr(Capture) copy =
        export_again(original, &(Query){ 0 }, (ExportOptions){ .stable_ids = true }, NULL);
    const Tables *tables = capture_tables(copy);
    const int64_t expected[][2] = { { 2, 5 }, { 1, 4 }, { 1, 1 }, { 1, 3 } };
    for (uint32_t i = 0; i < G_N_ELEMENTS(expected); i++) {
        assert_int_equal(tables_process(tables, tables_thread(tables, i + 1)->process)->pid, expected[i][0]);
        assert_int_equal(tables_thread(tables, i + 1)->tid, expected[i][1]);
    }
}

TEST(fit_keeps_the_longest_spans_and_fills_its_room) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Script *script = script_new();
    script_add(script, "B main 0");
    for (int i = 0; i < 20000; i++)
        script_add(script, "X work %d %d", i * 10000, i * 10000 + g_rand_int_range(random, 1, 9000));
    script_add(script, "E 200000000");
    g_autoptr(Capture) original = script_finish(script);

    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(Capture) copy =
        export_again(original, &(Query){ 0 }, (ExportOptions){ .fit_bytes = 16384 }, warnings);
    assert_in_range(capture_summary(copy).n_bytes, 14000, 16384);
    assert_non_null(strstr(warnings->pdata[0], "of 20,001 spans, those shorter than 7."));

    g_autofree char *longest = describe_walk(original, "min-duration=8us"),
                    *kept = describe_walk(copy, "min-duration=8us");
    assert_string_equal(kept, longest);
}

TEST(many_threads_survive_a_copy) {
    Script *script = script_new();
    for (int round = 0; round < 2; round++)
        for (int tid = 1; tid <= 700; tid++)
            script_add(script, "thread %d; %s %d; X a %d %d; flush", tid,
                       tid % 2 ? "mark m"
                       : round ? "E"
                               : "B outer",
                       round * 10000 + tid, round * 10000 + tid, round * 10000 + tid + 1);
    g_autoptr(Capture) original = script_finish(script);
    g_autoptr(Capture) copy = export_again(original, &(Query){ 0 }, (ExportOptions){ 0 }, NULL);
    g_autofree char *expected = sorted_words(original), *actual = sorted_words(copy);
    assert_string_equal(actual, expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flow_ids_of_unrelated_sources_stay_two),
        cmocka_unit_test(overlapping_snapshots_are_not_doubled),
        cmocka_unit_test(counters_carry_on_within_one_process_only),
        cmocka_unit_test(wall_clocks_align_hosts_but_do_not_disturb_one_host),
        cmocka_unit_test(a_span_left_open_ends_with_its_own_source),
        cmocka_unit_test(a_copy_holds_the_same_spans_and_totals),
        cmocka_unit_test(a_copy_of_a_time_range_keeps_what_was_cut_incomplete),
        cmocka_unit_test(a_filtered_copy_keeps_every_kind_of_event),
        cmocka_unit_test(a_filtered_copy_ends_on_the_right_value_when_times_tie),
        cmocka_unit_test(stable_ids_follow_the_order_of_creation),
        cmocka_unit_test(fit_keeps_the_longest_spans_and_fills_its_room),
        cmocka_unit_test(many_threads_survive_a_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
