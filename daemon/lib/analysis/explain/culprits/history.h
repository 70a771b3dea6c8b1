/*
 * A history answers what any thread was doing at one of a fixed set of instants.
 *
 * One walk keeps the waits, runs, spans and samples that cover an instant, and drops all others. So the
 * memory follows the number of instants and of busy threads, and not the size of the capture.
 */
#pragma once

#include "daemon/lib/analysis/aggregate.h"
#include "daemon/lib/analysis/explain/instants.h"

/* What a thread was blocked in. */
typedef struct Blocker {
    WaitReason reason;
    uint32_t system_call;
    const char *object;
} Blocker;

/* A thread's stay on or off the CPU. Equal texts have one address, and a text that is not known is NULL. */
typedef struct Period {
    int64_t begin_ns, end_ns;
    int64_t ready_ns; /* The thread was blocked before this, and then waited for a CPU. */
    const Node *spans;
    const char *object, *waker_name;
    Blocker after; /* the wait that had just ended when a wait for a CPU began */
    uint32_t system_call, stack, waker_stack;
    int32_t holder_tid, waker_tid, waker_pid;
    uint8_t reason;
    bool is_running; /* Then only the first two fields are set. */
    bool is_woken;
    bool is_open; /* The wait lasted until the capture ended or its process was killed. */
} Period;

typedef struct Sample {
    int64_t ns;
    const Node *spans;
    uint32_t stack;
} Sample;

/* The run of another task, during which a task did not run. */
typedef struct RivalRun {
    int64_t begin_ns, end_ns;
    const Node *spans;
} RivalRun;

typedef struct History History;

/* `wanted` holds pointers to the Instants. */
History *history_read(Capture *capture, const GPtrArray *wanted, GError **error);
void history_free(History *history);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(History, history_free)

/* Each of these returns NULL if the capture does not say. A Node's name and parents are those of the open
 * spans. */
const Period *history_period(const History *history, uint32_t thread, int64_t ns);
const Node *history_spans(const History *history, uint32_t thread, int64_t ns);
const RivalRun *history_rival_run(const History *history, const Instant *instant);
/* Gives the last sample before `ns` and the first from then on, where they are near enough to stand for it.
 */
void history_samples(const History *history, uint32_t thread, int64_t ns, const Sample *ret[static 2]);
/* Returns the time that a sample stands for, or 0 if there are no samples. */
int64_t history_sample_period(const History *history);

/* Returns the thread that had the tid at `ns`, on the host of the thread `beside`, or 0. */
uint32_t history_find_thread(const History *history, int64_t tid, int64_t ns, uint32_t beside);
