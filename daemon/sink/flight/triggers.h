/* Holds a session's span stream against its rules. */
#pragma once

#include "daemon/lib/analysis/histogram.h"
#include "daemon/lib/config/rule.h"
#include "daemon/sink/span_observer.h"

typedef struct Trigger {
    Rule rule;
    uint64_t n_fired, n_suppressed;
    int64_t fired_ns; /* of the last firing that was not suppressed, or INT64_MIN */

    int64_t limit_ns; /* the rule's, or the percentile as last worked out */
    Histogram lengths;
    uint64_t review_at_count;
    GHashTable *memory; /* late: a thread's last start. counter: the processes that are above the level */
} Trigger;

/* What a trigger saw: a span, the time between two ticks, or a moment. */
typedef struct Firing {
    Trigger *trigger;
    uint32_t process, thread, site; /* 0 where there is none */
    int64_t begin_ns, end_ns;
    bool has_explicit_time; /* the program chose those times, which may be anything */
    int64_t limit_ns;
    double value; /* of a counter */
} Firing;

typedef void FiringHandler(void *context, const Firing *firing);
typedef struct Triggers Triggers;

Triggers *triggers_new(Session *session, FiringHandler *handler, void *context);
void triggers_free(Triggers *triggers);
/* Rules that stay keep their state. `texts` may be NULL; `carries` is a set of Carry, the counters so far. */
void triggers_set(Triggers *triggers, const GPtrArray *texts, GHashTable *carries);
const GPtrArray *triggers_list(const Triggers *triggers);

/*
 * Fires on the spans that were stuck by `ns`, up to which all must have been drained and flushed. Returns
 * when the next will be, or INT64_MAX.
 */
int64_t triggers_find_stuck(Triggers *triggers, int64_t ns);
void triggers_forget_process(Triggers *triggers, uint32_t process);
void triggers_note_ending(Triggers *triggers, uint32_t process);
void triggers_forget_thread(Triggers *triggers, uint32_t thread);
/* Ticks may have gone unseen, so the time to the next is no period. */
void triggers_forget_periods(Triggers *triggers);

/* In firing_text.c. One line that starts with the rule. */
char *firing_reason(const Firing *firing, const Tables *tables);
/* NULL unless the rule names something that the tables lack. */
char *rule_warning(const Rule *rule, const Tables *tables);
