/*
 * Explains why the slow instances of a span are slow, by comparing them with typical instances.
 * docs/explain.md gives the method. It takes two walks of the capture:
 *
 *     first_pass.c     measures every instance; population.c chooses the slow and the typical cohort
 *     second_pass.c    passes on the events that bear on a chosen instance
 *     path_builder.c   follows each instance across threads, as segments
 *     critical_path.c  charges each nanosecond of an instance to the segment that held the instance up
 *     attribution.c    sums those charges by call path and activity, and ranks the causes
 *     features.c       counts each instance's arguments, marks and threads
 *     correlations.c   finds the features that set the slow instances apart
 */
#pragma once

#include "daemon/lib/spans/query.h"

typedef enum Measure {
    MEASURE_AUTO,   /* the length, unless the span is a tick whose trouble is that it starts late */
    MEASURE_LENGTH, /* from an instance's begin to its end */
    MEASURE_PERIOD, /* from its begin to the next one's on the same thread */
} Measure;

typedef struct Question {
    const char *name;
    Query query;
    Measure measure;
    double slowest_percent;
    uint64_t max_causes, max_worst;
} Question;

typedef enum Group {
    GROUP_TYPICAL,
    GROUP_SLOW,
    N_GROUPS,
} Group;

typedef enum Activity {
    ACTIVITY_SELF, /* running, or in any state if the scheduler was not recorded */
    ACTIVITY_BLOCKED,
    ACTIVITY_PREEMPTED,
    ACTIVITY_QUEUED, /* handed over, and not yet taken up by the path's last span */
    ACTIVITY_LOST,   /* the events that would tell were lost */
    N_ACTIVITIES,
} Activity;

typedef enum Change {
    CHANGE_SLOWER_CALLS,
    CHANGE_MORE_CALLS,
    CHANGE_MORE_AND_SLOWER_CALLS,
    CHANGE_ONLY_IN_SLOW,
} Change;

typedef struct PathPart {
    const char *name;
    uint32_t thread; /* where a flow led to this span, a thread that ran it; else 0 */
} PathPart;

/* Times and calls are means per instance. */
typedef struct Cause {
    GArray *path; /* PathPart, from the span down */
    bool between; /* after the end of the path's first span, and before the next one's begin */
    Activity activity;
    Change change;
    double extra_ns, share;
    double ns[N_GROUPS], calls[N_GROUPS];
    double reach; /* the part of the slow instances in which it matters */
} Cause;

typedef enum CorrelationKind {
    CORRELATION_EQUAL,
    CORRELATION_AT_LEAST,
    CORRELATION_AT_MOST,
    CORRELATION_MARK,
    CORRELATION_THREAD,
    CORRELATION_PROCESS,
} CorrelationKind;

typedef struct Correlation {
    CorrelationKind kind;
    const char *span, *key; /* the span that has the argument or mark, and its key or the mark's name */
    Value value;            /* The value owns its bytes. For a thread or a process, it is the id. */
    double typical_median;  /* of a range's argument */
    double rate[N_GROUPS];  /* the part of each group that has the correlation */
    uint32_t n_peak;        /* If this is not 0, the slow rate is that of only so many of the slowest. */
} Correlation;

typedef struct WorstInstance {
    int64_t begin_ns, end_ns;
    uint32_t thread;
    bool triggered, unfinished;
    int cause; /* the listed cause that adds most to it, or -1 */
} WorstInstance;

typedef struct Overview {
    Measure measure;     /* never MEASURE_AUTO */
    bool other_has_tail; /* The tick's other measure has a tail too. */
    bool async, has_states;
    uint64_t n_instances; /* that were measured */
    uint64_t n_incomplete;
    uint64_t n_slow; /* 0 when there is no tail */
    bool estimated;  /* n_slow is an estimate, because some slow instances were only sampled. */
    int64_t median_ns, max_ns;
    double mean_ns[N_GROUPS];
} Overview;

/* The names in an explanation belong to the capture's tables. */
typedef struct Explanation {
    Overview overview;
    GArray *causes;       /* Cause, largest first */
    GArray *correlations; /* Correlation, sharpest first */
    GArray *worst;        /* WorstInstance: those that fired a trigger, then the longest */
} Explanation;

Explanation *explain(Capture *capture, const Question *question, GError **error);
void explanation_free(Explanation *explanation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Explanation, explanation_free)
