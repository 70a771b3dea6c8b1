/* An explanation as text or JSON, and the phrases that both share. Each phrase is the caller's to free. */
#pragma once

#include "ctl/cli/terminal.h"
#include "daemon/lib/analysis/explain/explain.h"

typedef struct ExplanationView {
    const Question *question;
    const Explanation *explanation;
    const Capture *capture;
    char *const *sources; /* as they can be typed again */
    TimeUnit time_unit;
} ExplanationView;

void print_explanation(const ExplanationView *view);
void print_explanation_json(const ExplanationView *view);

char *phrase_summary(const ExplanationView *view);
char *phrase_cause(const Cause *cause);                               /* "blocked in query" */
char *phrase_change(const ExplanationView *view, const Cause *cause); /* "called more often: ..." */
char *phrase_path(const ExplanationView *view, const Cause *cause);
char *phrase_correlation(const ExplanationView *view, const Correlation *correlation);
char *phrase_thread(const ExplanationView *view, uint32_t thread);
/* Returns the command that exports the worst instance at this position. */
char *phrase_export(const ExplanationView *view, unsigned position);
