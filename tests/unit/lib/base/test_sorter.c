#include "tests/unit/support/testing.h"

#include "daemon/lib/base/sorter.h"

#define N_RECORDS 20000

/* Some are larger than a run's buffer. */
static size_t size_of(uint32_t number) {
    return sizeof(number) + (number % 5000 == 7 ? 100000 : number % 23);
}

static void check_order(Sorter *sorter) {
    int64_t last = INT64_MIN, n_read = 0;
    for (const Record *record; (record = sorter_next(sorter)); n_read++) {
        uint32_t number = *(const uint32_t *)record->data;
        int64_t rank =
            (((int64_t)record->key.group * 10 + record->key.major) * 10 + record->key.minor) * N_RECORDS +
            number;
        assert_true(rank > last);
        assert_int_equal(record->size, size_of(number) + 1);
        assert_int_equal(record->data[size_of(number)], (uint8_t)number);
        last = rank;
    }
    assert_int_equal(n_read, N_RECORDS);
    assert_null(sorter_next(sorter));
    assert_true(sorter_check(sorter, NULL));
}

static void check_sort(size_t memory) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Sorter) sorter = sorter_new(memory);
    for (uint32_t number = 0; number < N_RECORDS; number++) {
        RecordKey key = { g_rand_int_range(random, 0, 3), g_rand_int_range(random, -4, 5),
                          g_rand_int_range(random, -4, 5) };
        uint32_t *data =
            memset(sorter_add(sorter, key, size_of(number) + 1), (uint8_t)number, size_of(number) + 1);
        *data = number;
    }

    check_order(sorter);
    sorter_rewind(sorter);
    check_order(sorter);
}

TEST(equal_keys_keep_their_order_in_memory) {
    check_sort(SIZE_MAX);
}

TEST(and_across_runs_on_disk) {
    check_sort(200000);
    check_sort(1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_keys_keep_their_order_in_memory),
        cmocka_unit_test(and_across_runs_on_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
