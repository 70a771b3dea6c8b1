#include "tests/unit/support/testing.h"

#include "daemon/lib/base/varint.h"

typedef uint8_t *Put(uint8_t *at, uint64_t value);

static void check_readers(const uint8_t *bytes, size_t size, uint64_t value) {
    const uint8_t *at = bytes;
    uint64_t wide = 0;
    assert_true(varint_get(&at, bytes + size, &wide));
    assert_true(wide == value && at == bytes + size);

    at = bytes;
    assert_int_equal(varint_get_wide(&at, &wide), size <= sizeof(wide));
    assert_true(size > sizeof(wide) || (wide == value && at == bytes + size));

    at = bytes;
    uint32_t small = 0;
    assert_int_equal(varint_get_small(&at, &small), size <= SHORT_VARINT_MAX_SIZE);
    assert_true(size > SHORT_VARINT_MAX_SIZE || (small == value && at == bytes + size));
}

static void check(uint64_t value) {
    uint8_t expected[VARINT_MAX_SIZE], bytes[2 * VARINT_MAX_SIZE];
    size_t size = 0;
    for (uint64_t rest = value; size == 0 || rest > 0; rest >>= 7)
        expected[size++] = (rest & 0x7f) | (rest > 0x7f) << 7;

    Put *writers[] = { varint_put, varint_put_small, varint_put_wide };
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++) {
        assert_int_equal(writers[i](bytes, value) - bytes, size);
        assert_memory_equal(bytes, expected, size);
    }
    for (int filler = 0; filler <= 0xff; filler += 0x55) {
        memset(bytes + size, filler, sizeof(bytes) - size);
        check_readers(bytes, size, value);
    }
}

TEST(every_coder_agrees_at_every_length) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int bit = 0; bit < 64; bit++) {
        check(UINT64_C(1) << bit);
        check(UINT64_MAX >> bit >> 1);
        for (int i = 0; i < 100; i++)
            check(((uint64_t)g_rand_int(random) << 32 | g_rand_int(random)) >> bit);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = { cmocka_unit_test(every_coder_agrees_at_every_length) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
