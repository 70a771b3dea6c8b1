/* The plan that this process follows. It stays mapped until the process ends. */
#pragma once

#include "ipc/call_plan.h"
#include "libclient/traced.h"

#pragma GCC visibility push(hidden)

/* This is NULL if the process has no plan. */
extern const PlanHeader *plan;
/* There is one site for each PlanKey, filled in at its first use. */
extern struct traced_site *plan_key_sites;

/* Returns false if the environment names no plan that this release can follow. */
bool plan_load(void);
/* Returns NULL if the plan does not mention the function. */
const PlanFunction *plan_function(const char *name);
bool plan_names_library(const char *path, const char *soname);

static inline const void *plan_at(uint32_t offset) {
    return (const char *)plan + offset;
}

#pragma GCC visibility pop
