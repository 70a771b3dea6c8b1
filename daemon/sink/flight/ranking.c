#include "daemon/sink/flight/ranking.h"

/* An ended holder goes before older ones if it has more than one part in this many of what they all have. */
#define LARGE_ENDED_DIVISOR 8

Ranking ranking_init(void) {
    return (Ranking){ .living = g_sequence_new(NULL), .ended = g_sequence_new(NULL) };
}

void ranking_clear(Ranking *ranking) {
    g_sequence_free(ranking->living);
    g_sequence_free(ranking->ended);
}

static int compare_costs(const void *left, const void *right, G_GNUC_UNUSED void *context) {
    const Holder *a = left, *b = right;
    return (a->cost > b->cost) - (a->cost < b->cost);
}

static void set_listed_as_ended(Ranking *ranking, Holder *holder, bool is_listed) {
    if (is_listed && !holder->end_link.data)
        g_queue_push_tail_link(&ranking->ended_in_order, &holder->end_link);
    else if (!is_listed && holder->end_link.data)
        g_queue_unlink(&ranking->ended_in_order, &holder->end_link);
    holder->end_link.data = is_listed ? holder : NULL;
}

void ranking_set(Ranking *ranking, Holder *holder, uint64_t cost, bool has_ended) {
    if (cost == holder->cost && has_ended == holder->has_ended)
        return;
    ranking->cost += cost - holder->cost;
    ranking->cost_of_ended += (has_ended ? cost : 0) - (holder->has_ended ? holder->cost : 0);
    holder->cost = cost;
    holder->has_ended = has_ended;

    g_clear_pointer(&holder->rank, g_sequence_remove);
    if (cost > 0)
        holder->rank = g_sequence_insert_sorted(has_ended ? ranking->ended : ranking->living, holder,
                                                compare_costs, NULL);
    set_listed_as_ended(ranking, holder, cost > 0 && has_ended);
}

static Holder *largest(GSequence *holders) {
    if (g_sequence_is_empty(holders))
        return NULL;
    return g_sequence_get(g_sequence_iter_prev(g_sequence_get_end_iter(holders)));
}

Holder *ranking_choose(const Ranking *ranking) {
    Holder *living = largest(ranking->living), *ended = largest(ranking->ended);
    if (!ended || (living && living->cost > ranking->cost_of_ended))
        return living;
    if (ended->cost > ranking->cost_of_ended / LARGE_ENDED_DIVISOR)
        return ended;
    return ranking->ended_in_order.head->data;
}
