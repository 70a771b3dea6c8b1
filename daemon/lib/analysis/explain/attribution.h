/* The time and calls of each call path and activity in the slow and the typical picks, and their ranking. */
#pragma once

#include "daemon/lib/analysis/aggregate.h"
#include "daemon/lib/analysis/explain/population.h"

typedef struct Ledger Ledger;

Ledger *ledger_new(const Tables *tables, uint32_t name, const Selection *selection);
void ledger_free(Ledger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ledger, ledger_free)

/* The two paths from which all others start: the span itself, and the time from its end to the next one. */
Node *ledger_top(const Ledger *ledger);
Node *ledger_between(const Ledger *ledger);
/* It is `parent` itself for a span that calls itself, and once there are too many paths. */
Node *ledger_child(Ledger *ledger, Node *parent, uint32_t name);
/* A flow led to this path. */
void ledger_note_hop(Ledger *ledger, const Node *node, uint32_t thread, bool slow);

/* How the hand-overs of typical instances went. */
typedef struct Handovers {
    uint64_t n_taken, n_taken_in_time; /* by this path */
    uint64_t n_sent, n_sent_in_time;   /* from it */
} Handovers;

/* Valid until the next path is added. */
Handovers *ledger_handovers(const Ledger *ledger, const Node *node);

/* Charges add up until they are posted to a pick. */
void ledger_charge(Ledger *ledger, uint32_t path, Activity activity, int64_t ns, bool is_call);
void ledger_post(Ledger *ledger, uint32_t pick);

/* Appends the largest causes, as Cause. */
void ledger_rank(Ledger *ledger, size_t max_causes, GArray *causes);
/* After the ranking: the position of the cause that adds most to a slow pick, or -1. */
int ledger_main_cause(const Ledger *ledger, uint32_t pick);
