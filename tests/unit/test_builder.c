#include "tests/unit/support/testing.h"

#include "daemon/tree/arg_list.h"
#include "tests/unit/support/script.h"

#define assert_stream(script, expected)                                                                      \
    do {                                                                                                     \
        g_autoptr(Capture) capture = capture_from_script(script);                                            \
        g_autofree char *text = describe_walk(capture, "");                                                  \
        assert_string_equal(text, expected);                                                                 \
    } while (0)

TEST(spans_are_whole_across_chunks) {
    assert_stream("B a 10; arg k 1; B b 20; flush; arg s text; E 30; flush; arg k 2.5; E 40",
                  "a[10 b[20 b]30{s=text} a]40{k=1,k=2.5}");
}

TEST(unmatched_begins_and_ends_are_flagged) {
    assert_stream("X a 10 20; E 25; B b 30; mark m 35",
                  "a[10 a]20 (unknown)[20 (unknown)]25!B b[30 m@35<b b]35!E");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_are_whole_across_chunks),
        cmocka_unit_test(unmatched_begins_and_ends_are_flagged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
