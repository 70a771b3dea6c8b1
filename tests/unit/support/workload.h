/* Synthetic programs for the tests of explain and diff: a script, a clock that work moves on, and seeded
 * jitter. */
#pragma once

#include "daemon/lib/analysis/explain/explain.h"
#include "daemon/lib/base/units.h"
#include "tests/unit/support/script.h"

typedef struct Workload {
    Script *script;
    GRand *random;
    int64_t now;
    double jitter; /* each piece of work varies by up to this part, either way */
    int index;     /* of the round that is being written */
    bool slow;     /* whether this round gets the planted cause */
} Workload;

typedef void Round(Workload *workload);

/* Every `slow_every`th round is slow, or none for 0. The caller finishes the script. */
Script *workload_script(Round *round, int n_rounds, int slow_every, uint32_t seed);

void begin(Workload *workload, const char *name);
void end(Workload *workload);
void pass(Workload *workload, int64_t us);
void work(Workload *workload, const char *name, int64_t us); /* the three above */
void off_cpu(Workload *workload, const char *state, int64_t us);
void flow(Workload *workload, const char *direction, int id);
/* Large, constant work that a plain profile would blame. */
void decoys(Workload *workload);

/* An explanation, with the capture that its names point into. */
typedef struct Answer {
    Capture *capture;
    Explanation *explanation;
} Answer;

Answer ask(Script *script, const char *span, Measure measure);
void answer_clear(Answer *answer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Answer, answer_clear)

/* That the first cause has this path, written "a/b/c", and takes `extra_us` to within 6 %. */
const Cause *assert_first_cause(const Answer *answer, const char *path, Activity activity, double extra_us);
