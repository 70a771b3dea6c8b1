/* No total exceeds the whole that shares are taken of. */
#include "tests/unit/support/testing.h"

#include "daemon/lib/analysis/flat.h"
#include "daemon/lib/analysis/reshape.h"
#include "daemon/lib/spans/tee.h"
#include "tests/unit/support/script.h"

static void assert_within(const Aggregate *tree, int64_t whole_ns) {
    for (const Node *node = tree->root; node; node = node_next(node, tree->root))
        assert_in_range(node->tally.total_ns, 0, whole_ns);
}

static void assert_whole(const char *script, int64_t whole_ns) {
    g_autoptr(Capture) capture = capture_from_script(script);
    g_autoptr(Aggregate) tree = aggregate_new(capture_tables(capture), true);
    g_autoptr(Flat) flat = flat_new(capture_tables(capture));
    g_autoptr(Tee) tee = tee_new((SpanSink *[]){ &tree->sink, &flat->sink }, 2);
    assert_true(query_walk(&(Query){ 0 }, capture, &tee->sink, NULL));
    aggregate_finish(tree);
    flat_finish(flat);

    assert_int_equal(tree->totals.span_ns, whole_ns);
    assert_int_equal(flat->totals.span_ns, whole_ns);
    for (guint i = 0; i < flat->rows->len; i++)
        assert_in_range(((FlatRow *)flat->rows->pdata[i])->tally.total_ns, 0, whole_ns);
    assert_within(tree, whole_ns);
    g_autoptr(Aggregate) callers = aggregate_callers(tree, "f", 0);
    assert_non_null(callers->root->first_child);
    assert_within(callers, whole_ns);
}

TEST(a_child_that_outlasts_its_parent_adds_to_the_whole) {
    assert_whole("B a 1000; X f @0 @500; E 1010", 500);
    assert_whole("B a 1000; X f @1000 @1010; X f @1000 @1010; E 1010; X b 1020 1025", 25);
}

TEST(recursion_counts_once_among_callers) {
    assert_whole("B f 0; B f 1; B f 2; B f 3; E 97; E 98; E 99; E 100", 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_that_outlasts_its_parent_adds_to_the_whole),
        cmocka_unit_test(recursion_counts_once_among_callers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
