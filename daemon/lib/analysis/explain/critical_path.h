/*
 * What happened during one instance. Its first segment is the instance's own thread; each flow that is taken
 * up elsewhere adds a segment below the one that sent it. Segments overlap in time, so a critical is charged
 * along its critical path: each moment goes to the one segment that held the instance up.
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

typedef struct CriticalPath CriticalPath;
typedef struct Segment Segment;
struct Segment {
    CriticalPath *critical;
    Segment *parent;
    unsigned n_hops;
    uint32_t thread;
    Node *origin; /* the path that sent it */
    int64_t sent_ns, taken_ns, end_ns, replied_ns;
    GPtrArray *stack; /* Node: the span that took it up, and those open inside. Empty until there is one */
    GArray *steps;    /* Step */
    GArray *observations; /* Observation */
    bool has_called;
    bool guessed; /* no flow leads to it: it is what ran where an async span ended */

    /* Set while the critical is charged. */
    bool awaited;
    int64_t done_ns; /* when it and the segments that it sent were done */
    Segment *first_awaited, *next_awaited;
};

struct CriticalPath {
    const Instance *instance;
    uint32_t index;      /* of the instance */
    GPtrArray *segments; /* parents first */
    GPtrArray *senders;  /* Node: the path of each flow that it sent, replies aside */
    int64_t charged_ns;  /* all before this is in the attribution */
};

CriticalPath *critical_path_new(const Instance *instance, uint32_t index);
void critical_path_free(CriticalPath *critical);

Segment *critical_path_add_segment(CriticalPath *critical, Segment *parent, uint32_t thread);
/* Forgets what the segment has seen. */
void segment_reset(Segment *segment);

static inline Segment *critical_path_root(const CriticalPath *critical) {
    return critical->segments->pdata[0];
}

/* Tells the attribution which hand-overs were done in time. For complete critical_paths, before any of them
 * is charged. */
void critical_path_count_handovers(const CriticalPath *critical, Attribution *attribution);
/* Charges the time up to `until_ns`, and drops its steps. */
void critical_path_charge(CriticalPath *critical, Attribution *attribution, int64_t until_ns);
/* After the last charge. */
void critical_path_add_features(const CriticalPath *critical, Features *features);
size_t critical_path_n_steps(const CriticalPath *critical);
