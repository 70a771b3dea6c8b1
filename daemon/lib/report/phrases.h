/* Puts an explanation into words, for every output. Each phrase is the caller's to free, and is safe for none
 * yet. */
#pragma once

#include "daemon/lib/analysis/explain/explanation.h"
#include "daemon/lib/base/units.h"

typedef struct Wording {
    const Explanation *explanation;
    TimeUnit time_unit;
} Wording;

char *phrase_summary(const Wording *wording);

/* "request > checkout waited for a mutex, in total (cart.c:88)". It holds no time, so causes can be grouped
 * by it. */
char *phrase_cause(const Wording *wording, const Cause *cause);
/* "held by thread 'sync' in flush, which ...". The positions run from 1 to below cause_n_lines(). */
char *phrase_link(const Wording *wording, const Cause *cause, unsigned position);
/* The cause and all its links, on one line. */
char *phrase_story(const Wording *wording, const Cause *cause);
char *phrase_change(const Wording *wording, const Cause *cause); /* "called more often: ..."; it may be "" */
char *phrase_path(const Wording *wording, const Cause *cause);
char *phrase_doubt(const Cause *cause); /* NULL for DOUBT_NONE */

/* A deadlock has one more line, which closes the cycle. */
static inline unsigned cause_n_lines(const Cause *cause) {
    return cause->chain->len + cause->is_deadlock;
}

/* Returns whether phrase_cause() holds the whole of phrase_path(). */
bool cause_names_path(const Cause *cause);

char *phrase_correlation(const Wording *wording, const Correlation *correlation);
char *phrase_thread(const Wording *wording, uint32_t thread);
/* Lists the instance's arguments and trace id. It may be "". */
char *phrase_identity(const Wording *wording, const WorstInstance *worst);
char *phrase_value(const Value *value);
char *phrase_trace_id(const TraceContext *trace);
