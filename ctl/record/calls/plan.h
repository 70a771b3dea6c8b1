/* Turns prototypes into the plan that the call tracer follows; see ipc/call_plan.h. */
#pragma once

#include "ctl/record/calls/prototypes.h"

typedef struct PlanRequest {
    const Prototypes *prototypes;
    const GPtrArray *libraries; /* char * */
    const GPtrArray *excluded;  /* char *: the names of functions */
    unsigned n_frames;
    bool no_arguments;
    bool entry_values; /* what an out-parameter points to is recorded on entry as well */
} PlanRequest;

GBytes *plan_write(const PlanRequest *request, GError **error);
