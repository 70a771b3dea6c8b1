/* An explanation as text or JSON. */
#pragma once

#include "ctl/cli/json.h"
#include "ctl/cli/terminal.h"
#include "daemon/lib/report/phrases.h"

typedef struct ExplanationView {
    Wording wording;
    char *const *sources; /* as they can be typed again */
} ExplanationView;

void print_explanation(const ExplanationView *view);
/* Adds the explanation's keys to an object that is open. */
void put_explanation(Json *json, const ExplanationView *view);
void print_explanation_json(const ExplanationView *view);
