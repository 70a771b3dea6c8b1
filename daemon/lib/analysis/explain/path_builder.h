/*
 * Builds each chosen instance's segments from the events of all threads (see critical_path.h).
 *
 * Each thread or task has a list of the segments that follow it at present, and every event of it goes to
 * each of them. A flow that a segment sends is remembered as a hand-over. The thread that receives the flow
 * then gets a new segment, unless the flow is a reply to a segment that is still waiting. To bound the
 * memory, complete instances are charged to the attribution and freed whenever enough steps have gathered.
 */
#pragma once

#include "daemon/lib/analysis/explain/attribution.h"
#include "daemon/lib/analysis/explain/features.h"

#define NO_INSTANCE UINT64_MAX
#define NO_SITE UINT32_MAX

/* The comments name the fields that each kind uses. At one time, the first three happen in this order. */
typedef enum PathEventKind {
    PATH_ASYNC_BEGIN, /* of an instance. number: its index among the instances, or NO_INSTANCE */
    PATH_FLOW_OUT,    /* number: the id */
    PATH_FLOW_IN,     /* number: the id; site: the innermost span's, or NO_SITE */
    PATH_INSTANCE,    /* its begin. site; number: its index among the instances, or NO_INSTANCE */
    PATH_BEGIN,       /* site */
    PATH_END,
    PATH_ARG,      /* site, value: of the span that ends next */
    PATH_MARK,     /* site */
    PATH_ACTIVITY, /* number */
} PathEventKind;

typedef struct PathEvent {
    int64_t ns;
    PathEventKind kind;
    uint32_t site;
    uint32_t thread; /* the thread that the event's stack was on */
    union {
        uint64_t number;
        Value value;
    };
} PathEvent;

typedef struct PathBuilder PathBuilder;

PathBuilder *path_builder_new(const Tables *tables, const GArray *instances, Measure measure,
                              Attribution *attribution, Features *features);
void path_builder_free(PathBuilder *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PathBuilder, path_builder_free)

Measure path_builder_measure(const PathBuilder *builder);
/*
 * A stack is a thread's id, or the number of threads plus the index of a task or track. Each stack's events
 * must come in their own order, and a flow must be sent before it is received.
 */
void path_builder_take(PathBuilder *builder, uint32_t stack, const PathEvent *event);
void path_builder_take_async_args(PathBuilder *builder, uint32_t instance, const Arg *args, uint32_t n_args);
/* Every thread has been delivered up to `ns`. Until the first call, threads count as independent. */
void path_builder_advance(PathBuilder *builder, int64_t ns);
/* Charges the instances that are still open. */
void path_builder_finish(PathBuilder *builder);
