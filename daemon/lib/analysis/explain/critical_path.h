/*
 * What happened during one pick. Its first leg is the instance's own thread; each flow that is taken up
 * elsewhere adds a leg below the one that sent it. Legs overlap in time, so a trail is charged along its
 * critical path: each moment goes to the one leg that held the instance up.
 */
#pragma once

#include "daemon/lib/analysis/explain/attribution.h"
#include "daemon/lib/analysis/explain/features.h"

#define NOT_YET INT64_MAX

/* It lasts until the next one. */
typedef struct Step {
    int64_t ns;
    uint32_t path; /* a node's id */
    uint8_t activity;
    bool enters; /* it is a call's begin */
} Step;

typedef struct Trail Trail;
typedef struct Leg Leg;
struct Leg {
    Trail *trail;
    Leg *parent;
    unsigned n_hops;
    uint32_t thread;
    Node *origin; /* the path that sent it */
    int64_t sent_ns, taken_ns, end_ns, replied_ns;
    GPtrArray *stack; /* Node: the span that took it up, and those open inside. Empty until there is one */
    GArray *steps;    /* Step */
    GArray *clues;    /* Clue */
    bool has_called;
    bool guessed; /* no flow leads to it: it is what ran where an async span ended */

    /* Set while the trail is charged. */
    bool awaited;
    int64_t reach_ns; /* when it and the legs that it sent were done */
    Leg *first_awaited, *next_awaited;
};

struct Trail {
    const Pick *pick;
    uint32_t index;     /* of the pick */
    GPtrArray *legs;    /* parents first */
    GPtrArray *senders; /* Node: the path of each flow that it sent, replies aside */
    int64_t charged_ns; /* all before this is in the ledger */
};

Trail *trail_new(const Pick *pick, uint32_t index);
void trail_free(Trail *trail);

Leg *trail_add_leg(Trail *trail, Leg *parent, uint32_t thread);
/* Forgets what the leg has seen. */
void leg_reset(Leg *leg);

static inline Leg *trail_root(const Trail *trail) {
    return trail->legs->pdata[0];
}

/* Tells the ledger which hand-overs were done in time. For complete trails, before any of them is charged. */
void trail_count_handovers(const Trail *trail, Ledger *ledger);
/* Charges the time up to `until_ns`, and drops its steps. */
void trail_charge(Trail *trail, Ledger *ledger, int64_t until_ns);
/* After the last charge. */
void trail_testify(const Trail *trail, Features *features);
size_t trail_n_steps(const Trail *trail);
