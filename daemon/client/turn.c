#include "daemon/client/turn.h"

#include "daemon/client/client.h"
#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "ipc/clock.h"

#define SLICE_NS (10 * NS_PER_MS)

void turn_begin(Client *client, void (*give_way)(Client *client)) {
    client->turn = (Turn){ give_way, monotonic_ns() + SLICE_NS };
}

/* By CPU time, so that a daemon that was stopped or starved blames nobody. */
void turn_check_cost(Client *client) {
    Turn *turn = &client->turn;
    if (monotonic_ns() < turn->slice_end_ns)
        return;
    int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    turn->cpu_used_ns += cpu_ns - (turn->cpu_mark_ns ?: cpu_ns);
    turn->cpu_mark_ns = cpu_ns;
    if (turn->cpu_used_ns > (int64_t)limits.backlog_ns)
        client->fault = "its backlog takes longer to read than --max-backlog-time";
}

/* An honest turn reads no byte twice. The last count of pages spares most turns a new one. */
static bool has_read_more_than_exists(Client *client) {
    if (client->turn.n_bytes <= client->n_touched_bytes)
        return false;
    client->n_touched_bytes = arena_view_touched_bytes(&client->arena);
    return client->turn.n_bytes > client->n_touched_bytes;
}

bool turn_count_block(Client *client, size_t size) {
    Turn *turn = &client->turn;
    turn->n_bytes += size;
    if (has_read_more_than_exists(client))
        client->fault = "its rings loop or share blocks";
    if (client->fault || monotonic_ns() < turn->slice_end_ns)
        return !client->fault;

    turn_check_cost(client);
    turn->is_over = !turn->give_way;
    if (turn->is_over || client->fault)
        return false;
    turn->give_way(client);
    turn->cpu_mark_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    turn->slice_end_ns = monotonic_ns() + SLICE_NS;
    return true;
}
