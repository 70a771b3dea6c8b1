/*
 * What happened during one instance. The first segment is the instance's own thread. Each flow that another
 * thread receives adds a segment below the segment that sent the flow. Segments overlap in time, so the
 * instance is charged along its critical path: each moment goes to the one segment that held the instance up.
 */
#pragma once

#include "daemon/lib/analysis/explain/attribution.h"
#include "daemon/lib/analysis/explain/features.h"

#define NOT_YET INT64_MAX

/* A step is a period in one call path and activity, and lasts until the next step. */
typedef struct PathStep {
    int64_t ns;
    uint32_t path; /* a node's id */
    uint32_t thread;
    uint8_t activity;
    bool enters; /* The step starts at the begin of a call. */
} PathStep;

typedef struct CriticalPath CriticalPath;
typedef struct Segment Segment;
struct Segment {
    CriticalPath *critical;
    Segment *parent;
    unsigned n_hops;
    uint32_t thread;   /* where the segment started */
    uint32_t stack_id; /* the thread or task that it follows; see path_builder_take() */
    Node *origin;      /* the path that sent it */
    int64_t sent_ns, taken_ns, end_ns, replied_ns;
    GPtrArray *stack;     /* The Nodes of the receiving span and of those open inside it. It starts empty. */
    GArray *steps;        /* PathStep */
    GArray *observations; /* Observation */
    bool has_called;
    bool guessed; /* No flow leads to the segment, which is just what ran where an async span ended. */

    /* These are set while the instance is charged. */
    bool awaited;
    int64_t done_ns; /* when this segment and the segments that it sent were done */
    Segment *first_awaited, *next_awaited;
};

struct CriticalPath {
    const Instance *instance;
    uint32_t index;      /* of the instance */
    GPtrArray *segments; /* parents first */
    GPtrArray *senders;  /* Node: the path of each flow that it sent, replies aside */
    int64_t charged_ns;  /* All time before this has been charged. */
};

CriticalPath *critical_path_new(const Instance *instance, uint32_t index);
void critical_path_free(CriticalPath *critical);

Segment *critical_path_add_segment(CriticalPath *critical, Segment *parent, uint32_t thread);
/* Forgets what the segment has seen. */
void segment_reset(Segment *segment);

static inline Segment *critical_path_root(const CriticalPath *critical) {
    return critical->segments->pdata[0];
}

/* Counts which hand-overs were done in time. Call it for all complete instances before charging any. */
void critical_path_count_handovers(const CriticalPath *critical, Attribution *attribution);
/* Charges the time up to `until_ns`, and drops the steps before it. */
void critical_path_charge(CriticalPath *critical, Attribution *attribution, int64_t until_ns);
/* Adds the features of the segments that the instance waited for. Call it after the last charge. */
void critical_path_add_features(const CriticalPath *critical, Features *features);
size_t critical_path_n_steps(const CriticalPath *critical);
