/* The plan of this process, mapped for good. */
#pragma once

#include "ipc/call_plan.h"
#include "libclient/traced.h"

#pragma GCC visibility push(hidden)

/* NULL if there is none. */
extern const PlanHeader *plan;
/* One for each PlanKey, filled in at its first use. */
extern struct traced_site *plan_key_sites;

/* False if the environment names no plan that this release can follow. */
bool plan_load(void);
/* NULL if the plan does not mention it. */
const PlanFunction *plan_function(const char *name);
bool plan_names_library(const char *path, const char *soname);

static inline const void *plan_at(uint32_t offset) {
    return (const char *)plan + offset;
}

#pragma GCC visibility pop
