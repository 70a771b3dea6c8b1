#include "tests/unit/support/testing.h"

#include "daemon/lib/base/units.h"

TEST(durations_parse_as_typed) {
    const struct {
        const char *text;
        int64_t ns;
    } cases[] = { { "16.6ms", 16600000 }, { " 30 S ", 30 * NS_PER_S }, { "250µs", 250000 }, { "0", 0 } };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t ns = -1;
        assert_true(parse_duration(cases[i].text, &ns, NULL));
        assert_int_equal(ns, cases[i].ns);
    }
}

TEST(ambiguous_durations_are_refused) {
    const char *cases[] = { "5", "", "ms", "-1s", "1,5s", "1e30s", "nan s", "." };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_false(parse_duration(cases[i], &(int64_t){ 0 }, NULL));
}

TEST(sizes_are_powers_of_1024) {
    uint64_t bytes = 0;
    assert_true(parse_size("1.5 GiB", &bytes, NULL));
    assert_int_equal(bytes, 1536 * MIB);
    assert_true(parse_size("64k", &bytes, NULL));
    assert_int_equal(bytes, 65536);
    assert_false(parse_size("64q", &bytes, NULL));
}

TEST(formats_keep_three_digits) {
    assert_string_equal(format_duration(999).text, "999 ns");
    assert_string_equal(format_duration(999999).text, "1.00 ms");
    assert_string_equal(format_duration(12345678).text, "12.3 ms");
    assert_string_equal(format_size(GIB).text, "1.00 GiB");
    assert_string_equal(format_count(1234567).text, "1,234,567");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_parse_as_typed),
        cmocka_unit_test(ambiguous_durations_are_refused),
        cmocka_unit_test(sizes_are_powers_of_1024),
        cmocka_unit_test(formats_keep_three_digits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
