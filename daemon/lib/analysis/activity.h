/*
 * What `top` shows: a sink that sums a live stream by span name and interval, and keeps each name's worst
 * instance. Its memory is bounded by the number of rows and of live threads.
 */
#pragma once

#include "daemon/lib/analysis/histogram.h"
#include "daemon/lib/analysis/span_log.h"

typedef enum Grouping {
    GROUP_BY_NAME, /* all processes together */
    GROUP_BY_UNIT,
    GROUP_BY_PROCESS,
    GROUP_BY_THREAD,
    N_GROUPINGS,
} Grouping;

typedef struct Figures {
    uint64_t count;
    uint64_t n_lost; /* lost events have no names, so these are the ones lost directly inside such a span */
    int64_t self_ns;
    Histogram lengths; /* of the complete spans */
} Figures;

typedef struct ActivityRow {
    const char *name;
    char *group;      /* the unit's, process's or thread's name, or "" */
    int64_t pid, tid; /* where the grouping has them, else 0 */
    Figures last;     /* of the last interval */
    Figures all;      /* of all finished intervals */
    SpanTree *worst;  /* unsorted; NULL until a complete span has ended */
    char *worst_thread;

    Figures current; /* the sink's own */
    int64_t worst_ns;
} ActivityRow;

typedef struct Activity {
    SpanSink sink;
    const Tables *tables; /* for the caller to set before the first span */
    Grouping grouping;
    GPtrArray *rows;         /* ActivityRow; valid until the next roll or restart */
    int64_t last_ns, all_ns; /* the lengths of what the rows' `last` and `all` cover */
    int64_t watermark_ns;
} Activity;

/* Names beyond `max_rows` share one row, until rows that have gone quiet make room. */
Activity *activity_new(Grouping grouping, uint32_t max_rows);
void activity_free(Activity *activity);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Activity, activity_free)

/* Finishes an interval of this length. */
void activity_roll(Activity *activity, int64_t length_ns);
/* Forgets all rows. */
void activity_restart(Activity *activity, Grouping grouping);
