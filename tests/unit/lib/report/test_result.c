#include "daemon/lib/report/result.h"
#include "tests/unit/support/testing.h"

static void assert_reads(const Row *row, const char *key, const char *expected) {
    g_autofree char *text = cell_text(row_find(row, key, true), TIME_UNIT_AUTO);
    assert_string_equal(text, expected);
}

TEST(a_label_replaces_a_value_for_people_alone) {
    g_autoptr(Result) result = result_new();
    row_add(result->root, "tid", CELL_ID, 1234);
    row_add_label(result->root, "tid", EMPHASIS_NONE, "worker (1234)");
    row_add_label(result->root, "bar", EMPHASIS_NONE, "###");
    assert_reads(result->root, "tid", "worker (1234)");
    assert_int_equal(row_find(result->root, "tid", false)->integer, 1234);
    assert_null(row_find(result->root, "bar", false));
    assert_null(row_find(result->root, "ti", true));
}

TEST(a_key_reaches_into_a_row_and_stops_at_an_unknown_one) {
    g_autoptr(Result) result = result_new();
    row_add(row_add_row(result->root, "slowest"), "offset_ns", CELL_OFFSET, 1500000000);
    row_add_text(result->root, "fastest", NULL);
    assert_reads(result->root, "slowest.offset_ns", "1.500000s");
    assert_reads(result->root, "fastest.offset_ns", "-");
    assert_null(row_find(result->root, "slowest.pid", true));
}

TEST(each_type_reads_in_its_own_way) {
    g_autoptr(Result) result = result_new();
    const struct {
        CellType type;
        int64_t value;
        const char *text;
    } cases[] = { { CELL_ID, 2048, "2048" },          { CELL_COUNT, 2048, "2,048" },
                  { CELL_AMOUNT, -2048, "-2,048" },   { CELL_SIZE, 2048, "2.00 KiB" },
                  { CELL_DURATION, 2048, "2.05 us" }, { CELL_BOOL, 1, "yes" } };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        row_add(result->root, "x", cases[i].type, cases[i].value);
        assert_reads(result->root, "x", cases[i].text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_label_replaces_a_value_for_people_alone),
        cmocka_unit_test(a_key_reaches_into_a_row_and_stops_at_an_unknown_one),
        cmocka_unit_test(each_type_reads_in_its_own_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
