/* Builds the instances' critical_paths from each thread's events, and charges them to the attribution as
 * memory fills. */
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
/* Each thread's events come in its own order, and a flow's OUT before its IN. */
void path_builder_take(PathBuilder *builder, uint32_t thread, const PathEvent *event);
void path_builder_take_async_args(PathBuilder *builder, uint32_t instance, const Arg *args, uint32_t n_args);
/* Every thread has been delivered up to `ns`. Until the first call, threads count as independent. */
void path_builder_advance(PathBuilder *builder, int64_t ns);
/* Charges what is left. */
void path_builder_finish(PathBuilder *builder);
