/* Reading time goes to users, not to processes. */
#include "tests/unit/support/testing.h"

#include "daemon/client/share.h"

#define N_CROWD 100

static Client clients[N_CROWD + 1]; /* the last is another user's */
static int n_turns[N_CROWD + 1];

static void play(int n_rounds, int64_t turn_ns) {
    g_autoptr(GPtrArray) polled = g_ptr_array_new();
    for (size_t i = 0; i <= N_CROWD; i++) {
        clients[i] = (Client){ .peer.uid = i == N_CROWD };
        n_turns[i] = 0;
        g_ptr_array_add(polled, &clients[i]);
    }
    for (int round = 0; round < n_rounds; round++) {
        g_autoptr(Shares) shares = shares_new(polled);
        for (size_t i = 0; i <= N_CROWD; i++)
            if (shares_allow(shares, &clients[i])) {
                shares_count_turn(shares, &clients[i], turn_ns);
                n_turns[i]++;
            }
    }
}

TEST(a_crowd_gets_one_share_a_round_and_each_of_it_a_turn) {
    play(3 * N_CROWD / 2, SHARE_NS / 2);
    assert_int_equal(n_turns[N_CROWD], 3 * N_CROWD / 2);
    for (size_t i = 0; i < N_CROWD; i++)
        assert_int_equal(n_turns[i], 3);
}

TEST(short_turns_all_fit_every_round) {
    play(5, SHARE_NS / N_CROWD);
    for (size_t i = 0; i <= N_CROWD; i++)
        assert_int_equal(n_turns[i], 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowd_gets_one_share_a_round_and_each_of_it_a_turn),
        cmocka_unit_test(short_turns_all_fit_every_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
