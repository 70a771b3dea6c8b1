/* Trigger rules as users write them. */
#pragma once

#include <stdint.h>

#include "daemon/lib/base/error.h"

#define MAX_RULES 64 /* each is a bit of one word, which every span is tested against */
#define RULE_MAX_LENGTH 1024

typedef enum RuleKind {
    RULE_SLOW,
    RULE_STUCK,
    RULE_TICK,
    RULE_LATE,
    RULE_MARK,
    RULE_COUNTER,
    RULE_APP,
    RULE_CRASH,
    N_RULE_KINDS,
} RuleKind;

typedef struct Rule {
    RuleKind kind;
    char *text;        /* as it was given */
    char *name;        /* of a span, mark or counter; NULL for any */
    int64_t limit_ns;  /* slow, stuck and late */
    double percentile; /* instead, for slow, unless it is 0 */
    double level;      /* counter */
} Rule;

bool rule_parse(Rule *ret, const char *text, GError **error);
void rule_clear(Rule *rule);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rule, rule_clear)

/* Whether two rules mean the same, however they are spelt. */
bool rule_equal(const Rule *a, const Rule *b);
/* The kinds of site that it can be about, as a mask of near_names.h. */
uint32_t rule_site_kinds(const Rule *rule);
/* `texts` (char *) may be NULL. */
bool rules_check(const GPtrArray *texts, GError **error);
