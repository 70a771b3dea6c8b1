#include "tests/unit/support/testing.h"

#include <math.h>

#include "daemon/lib/analysis/histogram.h"

static int compare_values(const void *first, const void *second) {
    int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

static void check_against(const Histogram *histogram, int64_t *values, size_t n) {
    qsort(values, n, sizeof(*values), compare_values);
    assert_int_equal(histogram->count, n);
    assert_int_equal(histogram->min, values[0]);
    assert_int_equal(histogram->max, values[n - 1]);

    int64_t sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += values[i];
    assert_int_equal(histogram->sum, sum);

    for (size_t permille = 1; permille <= 1000; permille += 7) {
        int64_t exact = values[(n * permille + 999) / 1000 - 1];
        assert_true(llabs(histogram_percentile(histogram, (double)permille / 10) - exact) * 100 <= exact);
    }
}

TEST(percentiles_are_within_one_percent_also_after_a_merge) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 200; round++) {
        size_t n = g_rand_int_range(random, 1, round % 2 ? 300 : 5000),
               cut = g_rand_int_range(random, 0, n + 1);
        double low = g_rand_double_range(random, -1, 30), high = low + g_rand_double_range(random, 0, 15);
        g_autofree int64_t *values = g_new(int64_t, n);
        g_auto(Histogram) whole = { 0 }, first = { 0 }, second = { 0 };
        for (size_t i = 0; i < n; i++) {
            values[i] = (int64_t)exp2(g_rand_double_range(random, low, high));
            histogram_add(&whole, values[i]);
            histogram_add(i < cut ? &first : &second, values[i]);
        }
        histogram_merge(&first, &second);
        check_against(&whole, values, n);
        check_against(&first, values, n);
    }
}

TEST(a_few_values_are_exact) {
    g_auto(Histogram) histogram = { 0 };
    assert_int_equal(histogram_percentile(&histogram, 50), 0);
    for (int64_t i = 100; i > 0; i--)
        histogram_add(&histogram, 1000000 + i);
    assert_int_equal(histogram_percentile(&histogram, 50), 1000050);
    assert_int_equal(histogram_percentile(&histogram, 99), 1000099);
    assert_true(histogram_mean(&histogram) == 1000050.5);
}

TEST(the_extremes_fit_and_the_sum_saturates) {
    g_auto(Histogram) histogram = { 0 };
    for (int i = 0; i < 200; i++)
        histogram_add(&histogram, i % 2 ? INT64_MAX : 0);
    assert_int_equal(histogram_percentile(&histogram, 50), 0);
    assert_true(histogram_percentile(&histogram, 51) > INT64_MAX / 100 * 99);
    assert_int_equal(histogram.sum, INT64_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_are_within_one_percent_also_after_a_merge),
        cmocka_unit_test(a_few_values_are_exact),
        cmocka_unit_test(the_extremes_fit_and_the_sum_saturates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
