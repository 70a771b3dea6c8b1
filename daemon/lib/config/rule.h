/* Trigger rules as users write them. */
#pragma once

#include <stdint.h>

#include "daemon/lib/base/error.h"

#define MAX_RULES 64 /* Each rule is a bit of one word, which every span is tested against. */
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
    RULE_ERROR,
    N_RULE_KINDS,
} RuleKind;

typedef struct Rule {
    RuleKind kind;
    char *text;        /* This is the rule as the user gave it. */
    char *name;        /* This names a span, mark or counter. NULL means any. */
    int64_t limit_ns;  /* The rules slow, stuck and late have this. */
    double percentile; /* Unless this is 0, it replaces the limit of a slow rule. */
    double level;      /* A counter rule has this. */
} Rule;

bool rule_parse(Rule *ret, const char *text, GError **error);
void rule_clear(Rule *rule);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rule, rule_clear)

/* Tells whether two rules mean the same, however they are spelt. */
bool rule_equal(const Rule *a, const Rule *b);
/* Returns the kinds of site that the rule can be about, as a mask of site_kinds.h. */
uint32_t rule_site_kinds(const Rule *rule);
/* Adds each rule of a list such as "crash, slow:f(a, b)>1ms" to `texts` (char *). */
void rules_split(const char *list, GPtrArray *texts);
/* `texts` (char *) may be NULL. */
bool rules_check(const GPtrArray *texts, GError **error);
