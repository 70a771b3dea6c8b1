/*
 * Instants are a sample of the time that was charged to each cohort. There is a fixed number of them, evenly
 * spread, so that the share of the instants that show something is the share of the time.
 */
#pragma once

#include "daemon/lib/analysis/explain/instance.h"

/* A stretch of an instance's critical path, in one call path and activity. */
typedef struct Stretch {
    uint32_t path; /* a node's id */
    Activity activity;
    uint32_t thread; /* For a task that is not running, this is the thread on which it runs next. */
    uint32_t instance;
    int64_t from_ns, to_ns;
} Stretch;

typedef struct Instant {
    int64_t ns;
    Stretch stretch;
} Instant;

typedef struct Instants {
    const GArray *instances;
    GArray *all;                /* Instant */
    double stride_ns[N_GROUPS]; /* the weighted time that one instant stands for */
    double until_next_ns[N_GROUPS];
} Instants;

void instants_init(Instants *instants, const GArray *instances);
void instants_clear(Instants *instants);
void instants_add(Instants *instants, const Stretch *stretch);

static inline const Instance *instant_instance(const Instants *instants, const Instant *instant) {
    return &g_array_index(instants->instances, Instance, instant->stretch.instance);
}
