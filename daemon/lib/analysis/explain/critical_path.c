#include "daemon/lib/analysis/explain/critical_path.h"

#define MAX_PREDECESSORS 64 /* the parallel legs that are searched for one that held a queue up */
/* A path that gets fewer than one of so many jobs done in time does not wait for them. */
#define MOST_JOBS_SENT 5

static void leg_free(void *pointer) {
    Leg *leg = pointer;
    g_ptr_array_unref(leg->stack);
    g_array_unref(leg->steps);
    g_array_unref(leg->clues);
    g_free(leg);
}

void leg_reset(Leg *leg) {
    leg->end_ns = leg->replied_ns = NOT_YET;
    leg->has_called = false;
    g_ptr_array_set_size(leg->stack, 0);
    g_array_set_size(leg->steps, 0);
    g_array_set_size(leg->clues, 0);
}

Leg *trail_add_leg(Trail *trail, Leg *parent, uint32_t thread) {
    Leg *leg = g_new(Leg, 1);
    *leg = (Leg){
        .trail = trail,
        .parent = parent,
        .n_hops = parent ? parent->n_hops + 1 : 0,
        .thread = thread,
        .stack = g_ptr_array_new(),
        .steps = g_array_new(false, false, sizeof(Step)),
        .clues = g_array_new(false, false, sizeof(Clue)),
    };
    leg_reset(leg);
    g_ptr_array_add(trail->legs, leg);
    return leg;
}

Trail *trail_new(const Pick *pick, uint32_t index) {
    Trail *trail = g_new(Trail, 1);
    *trail =
        (Trail){ pick, index, g_ptr_array_new_with_free_func(leg_free), g_ptr_array_new(), pick->begin_ns };
    trail_add_leg(trail, NULL, pick->thread);
    return trail;
}

void trail_free(Trail *trail) {
    g_ptr_array_unref(trail->legs);
    g_ptr_array_unref(trail->senders);
    g_free(trail);
}

static const Step *step_at(const Leg *leg, size_t index) {
    return &g_array_index(leg->steps, Step, index);
}

/* A span that never ends, but is back from its calls, is a worker's loop that has finished this job. */
static int64_t done_at(const Leg *leg) {
    if (leg->replied_ns != NOT_YET)
        return leg->replied_ns;
    bool idle = leg->end_ns == NOT_YET && leg->stack->len == 1 && leg->has_called;
    return idle ? step_at(leg, leg->steps->len - 1)->ns : leg->end_ns;
}

static bool was_in_time(const Leg *leg) {
    int64_t needed_ns = MIN(leg->parent->replied_ns, leg->trail->pick->end_ns);
    return done_at(leg) <= grace_after(leg->sent_ns, needed_ns);
}

void trail_count_handovers(const Trail *trail, Ledger *ledger) {
    if (trail->pick->slow)
        return;
    for (unsigned i = 0; i < trail->senders->len; i++)
        ledger_handovers(ledger, trail->senders->pdata[i])->n_sent++;
    for (unsigned i = 1; i < trail->legs->len; i++) {
        const Leg *leg = trail->legs->pdata[i];
        if (leg->stack->len == 0)
            continue;
        Handovers *taker = ledger_handovers(ledger, leg->stack->pdata[0]);
        taker->n_taken++;
        taker->n_taken_in_time += was_in_time(leg);
        ledger_handovers(ledger, leg->origin)->n_sent_in_time += was_in_time(leg);
    }
}

/*
 * A reply proves that the sender waited. Without one, the typical instances decide: a slow one outlasts even
 * the background jobs that it never waits for.
 */
static bool is_awaited(const Leg *leg, const Ledger *ledger, int64_t until_ns) {
    const Pick *pick = leg->trail->pick;
    if (leg->stack->len == 0 || !leg->parent->awaited || (leg->guessed && leg->trail->legs->len > 2))
        return false;
    if (leg->replied_ns != NOT_YET || (pick->async && leg->thread == pick->end_thread))
        return true;

    const Handovers *taker = ledger_handovers(ledger, leg->stack->pdata[0]);
    const Handovers *sender = ledger_handovers(ledger, leg->origin);
    if (sender->n_sent_in_time * MOST_JOBS_SENT < sender->n_sent)
        return false;
    if (taker->n_taken > 0)
        return 2 * taker->n_taken_in_time >= taker->n_taken;
    return until_ns < pick->end_ns || was_in_time(leg);
}

static int earliest_reach_first(const void *left, const void *right) {
    const Leg *a = *(Leg *const *)left, *b = *(Leg *const *)right;
    return (a->reach_ns > b->reach_ns) - (a->reach_ns < b->reach_ns);
}

/* Gives each leg the list of those that it waited for, the last to be done first. */
static void link_awaited(Trail *trail, const Ledger *ledger, int64_t until_ns) {
    g_autoptr(GPtrArray) awaited = g_ptr_array_new();
    for (unsigned i = 0; i < trail->legs->len; i++) {
        Leg *leg = trail->legs->pdata[i];
        leg->awaited = i == 0 || is_awaited(leg, ledger, until_ns);
        leg->reach_ns = done_at(leg);
        leg->first_awaited = NULL;
        if (i > 0 && leg->awaited)
            g_ptr_array_add(awaited, leg);
    }
    for (unsigned i = awaited->len; i-- > 0;) {
        Leg *leg = awaited->pdata[i];
        if (leg->parent->replied_ns == NOT_YET)
            leg->parent->reach_ns = MAX(leg->parent->reach_ns, leg->reach_ns);
    }
    g_ptr_array_sort(awaited, earliest_reach_first);
    for (unsigned i = 0; i < awaited->len; i++) {
        Leg *leg = awaited->pdata[i];
        leg->next_awaited = leg->parent->first_awaited;
        leg->parent->first_awaited = leg;
    }
}

static size_t count_steps_before(const Leg *leg, int64_t ns) {
    size_t first = 0;
    for (size_t end = leg->steps->len; first < end;) {
        size_t middle = (first + end) / 2;
        if (step_at(leg, middle)->ns < ns)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

static void charge_steps(const Leg *leg, Ledger *ledger, int64_t from_ns, int64_t to_ns) {
    size_t n_before = count_steps_before(leg, from_ns), n = leg->steps->len;
    for (size_t i = n_before - (n_before > 0); i < n && step_at(leg, i)->ns < to_ns; i++) {
        const Step *step = step_at(leg, i);
        int64_t end_ns = i + 1 < n ? MIN(step[1].ns, to_ns) : to_ns;
        ledger_charge(ledger, step->path, step->activity, end_ns - MAX(step->ns, from_ns),
                      step->enters && step->ns >= from_ns);
    }
}

/* A leg that queued behind an earlier job of the same instance was held up by that job. */
static int64_t critical_from(const Leg *leg) {
    const Leg *other = leg->next_awaited;
    for (int i = 0; other && other->reach_ns > leg->sent_ns && i < MAX_PREDECESSORS; i++) {
        if (other->thread == leg->thread && other->reach_ns <= leg->taken_ns)
            return other->reach_ns;
        other = other->next_awaited;
    }
    return leg->sent_ns;
}

/* Backwards from `to_ns`. It recurses once for each hop, and those are limited. */
static void charge_leg(const Leg *leg, Ledger *ledger, int64_t from_ns, int64_t to_ns) {
    int64_t cursor_ns = to_ns;
    for (const Leg *sent = leg->first_awaited; sent; sent = sent->next_awaited) {
        if (sent->reach_ns > cursor_ns && cursor_ns < to_ns)
            continue; /* it ran beside one that took longer */
        int64_t begin_ns = MAX(critical_from(sent), from_ns), end_ns = MIN(sent->reach_ns, cursor_ns);
        if (begin_ns >= end_ns)
            continue;
        charge_steps(leg, ledger, end_ns, cursor_ns);
        charge_leg(sent, ledger, begin_ns, end_ns);
        cursor_ns = begin_ns;
    }
    charge_steps(leg, ledger, from_ns, cursor_ns);
}

static void drop_steps_before(Leg *leg, int64_t ns) {
    size_t n_before = count_steps_before(leg, ns);
    if (n_before > 1)
        g_array_remove_range(leg->steps, 0, n_before - 1);
}

void trail_charge(Trail *trail, Ledger *ledger, int64_t until_ns) {
    until_ns = CLAMP(until_ns, trail->charged_ns, trail->pick->end_ns);
    link_awaited(trail, ledger, until_ns);
    charge_leg(trail_root(trail), ledger, trail->charged_ns, until_ns);
    ledger_post(ledger, trail->index);

    trail->charged_ns = until_ns;
    for (unsigned i = 0; i < trail->legs->len; i++)
        drop_steps_before(trail->legs->pdata[i], until_ns);
}

void trail_testify(const Trail *trail, Features *features) {
    for (unsigned i = 0; i < trail->legs->len; i++) {
        const Leg *leg = trail->legs->pdata[i];
        if (!leg->awaited)
            continue;
        features_add_thread(features, trail->index, leg->thread);
        for (unsigned j = 0; j < leg->clues->len; j++)
            features_add(features, trail->index, &g_array_index(leg->clues, Clue, j));
    }
}

size_t trail_n_steps(const Trail *trail) {
    size_t n = 0;
    for (unsigned i = 0; i < trail->legs->len; i++)
        n += ((Leg *)trail->legs->pdata[i])->steps->len;
    return n;
}
