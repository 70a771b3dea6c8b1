#include "tests/unit/support/testing.h"

#include <glib.h>
#include <stdio.h>

#include "libclient/text.h"

#define N_BUCKETS 65536
#define N_NAMES 50000

static unsigned longest_chain(int n_before, int n_after) {
    static const char filler[] = "request/handler/part/of/a/long/name";
    g_autofree unsigned *chains = g_new0(unsigned, N_BUCKETS);
    unsigned longest = 0;
    for (int i = 0; i < N_NAMES; i++) {
        char name[2 * sizeof(filler)];
        int length = snprintf(name, sizeof(name), "%.*s%d%.*s", n_before, filler, i, n_after, filler);
        unsigned chain = ++chains[hash_bucket(hash_text(name, length, 0), N_BUCKETS)];
        longest = MAX(longest, chain);
    }
    return longest;
}

TEST(numbered_names_spread_wherever_the_number_stands) {
    for (int n_before = 0; n_before <= 24; n_before++)
        for (int n_after = 0; n_after <= 18; n_after += 3)
            assert_in_range(longest_chain(n_before, n_after), 1, 16);
}

int main(void) {
    const struct CMUnitTest tests[] = { cmocka_unit_test(numbered_names_spread_wherever_the_number_stands) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
