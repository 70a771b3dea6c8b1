/* Builds the picks' trails from each thread's events, and charges them to the ledger as memory fills. */
#pragma once

#include "daemon/lib/analysis/explain/attribution.h"
#include "daemon/lib/analysis/explain/features.h"

#define NO_PICK UINT64_MAX
#define NO_SITE UINT32_MAX

/* The comments name the fields that each kind uses. At one time, the first three happen in this order. */
typedef enum HappeningKind {
    HAPPENING_ASYNC_BEGIN, /* of an instance. number: its index among the picks, or NO_PICK */
    HAPPENING_FLOW_OUT,    /* number: the id */
    HAPPENING_FLOW_IN,     /* number: the id; site: the innermost span's, or NO_SITE */
    HAPPENING_INSTANCE,    /* its begin. site; number: its index among the picks, or NO_PICK */
    HAPPENING_BEGIN,       /* site */
    HAPPENING_END,
    HAPPENING_ARG,      /* site, value: of the span that ends next */
    HAPPENING_MARK,     /* site */
    HAPPENING_ACTIVITY, /* number */
} HappeningKind;

typedef struct Happening {
    int64_t ns;
    HappeningKind kind;
    uint32_t site;
    union {
        uint64_t number;
        Value value;
    };
} Happening;

typedef struct Follower Follower;

Follower *follower_new(const Tables *tables, const GArray *picks, Measure measure, Ledger *ledger,
                       Features *features);
void follower_free(Follower *follower);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Follower, follower_free)

Measure follower_measure(const Follower *follower);
/* Each thread's happenings come in its own order, and a flow's OUT before its IN. */
void follower_take(Follower *follower, uint32_t thread, const Happening *happening);
void follower_take_async_args(Follower *follower, uint32_t pick, const Arg *args, uint32_t n_args);
/* Every thread has been delivered up to `ns`. Until the first call, threads count as independent. */
void follower_advance(Follower *follower, int64_t ns);
/* Charges what is left. */
void follower_finish(Follower *follower);
