#include "daemon/lib/config/rule.h"

#include <math.h>

#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/site_kinds.h"

#define FORMS                                                                                                \
    "the forms are slow:SPAN>16ms, slow:SPAN>p99.9, stuck:SPAN>2s, tick, late:TICK>1.2ms, mark:NAME, "       \
    "counter:NAME>100, error:SPAN, error, app and crash; a shell takes > for itself, so quote the rule or write = instead"

typedef enum Need {
    NEVER,
    MAYBE,
    ALWAYS,
} Need;

static const struct {
    const char *word;
    Need name;
    bool has_limit;
} forms[N_RULE_KINDS] = {
    [RULE_SLOW] = { "slow", ALWAYS, true }, [RULE_STUCK] = { "stuck", ALWAYS, true },
    [RULE_TICK] = { "tick", MAYBE },        [RULE_LATE] = { "late", ALWAYS, true },
    [RULE_MARK] = { "mark", ALWAYS },       [RULE_COUNTER] = { "counter", ALWAYS, true },
    [RULE_APP] = { "app", MAYBE },          [RULE_CRASH] = { "crash", NEVER },
    [RULE_ERROR] = { "error", MAYBE },
};

static bool parse_real(const char *text, double *ret) {
    char *end;
    *ret = g_ascii_strtod(text, &end);
    return end != text && !*end && isfinite(*ret);
}

/* These return what is wrong, or NULL. */
static const char *parse_limit(Rule *rule, const char *text) {
    if (!*text)
        return "it has no limit";
    if (rule->kind == RULE_COUNTER)
        return parse_real(text, &rule->level) ? NULL : "its limit is not a number";
    if (rule->kind == RULE_SLOW && g_ascii_tolower(*text) == 'p')
        return parse_real(text + 1, &rule->percentile) && rule->percentile > 0 && rule->percentile < 100
                   ? NULL
                   : "a percentile lies between p0 and p100";
    return parse_duration(text, &rule->limit_ns, NULL) ? NULL : "its limit is not a time with a unit";
}

/* The limit follows the last sign, so that the name may hold signs of its own. */
static const char *take_limit(Rule *rule, char *rest) {
    g_autofree char *signs = g_strdelimit(g_strdup(rest), "=", '>');
    const char *last = strrchr(signs, '>');
    if (!last)
        return "it has no limit";
    rest[last - signs] = '\0';
    return parse_limit(rule, g_strstrip(rest + (last - signs) + 1));
}

static const char *parse_parts(Rule *rule) {
    if (strlen(rule->text) > RULE_MAX_LENGTH)
        return "it is longer than " G_STRINGIFY(RULE_MAX_LENGTH) " bytes";
    g_auto(GStrv) parts = g_strsplit(rule->text, ":", 2);
    if (!parts[0])
        return "it is empty";
    g_strstrip(parts[0]);
    while (rule->kind < N_RULE_KINDS && g_ascii_strcasecmp(parts[0], forms[rule->kind].word) != 0)
        rule->kind++;
    if (rule->kind == N_RULE_KINDS)
        return "its kind is unknown";
    if (!parts[1])
        return forms[rule->kind].name == ALWAYS ? "it names nothing" : NULL;
    if (forms[rule->kind].name == NEVER)
        return "it takes no name";

    const char *fault = forms[rule->kind].has_limit ? take_limit(rule, parts[1]) : NULL;
    rule->name = g_strdup(g_strstrip(parts[1]));
    return fault || *rule->name ? fault : "it names nothing";
}

bool rule_parse(Rule *ret, const char *text, GError **error) {
    Rule rule = { .text = g_strstrip(g_utf8_make_valid(text, -1)) };
    const char *fault = parse_parts(&rule);
    if (!fault) {
        *ret = rule;
        return true;
    }
    fail_usage(error, "'%.200s' is not a trigger rule: %s; " FORMS, rule.text, fault);
    rule_clear(&rule);
    return false;
}

void rule_clear(Rule *rule) {
    g_clear_pointer(&rule->text, g_free);
    g_clear_pointer(&rule->name, g_free);
}

bool rule_equal(const Rule *a, const Rule *b) {
    return a->kind == b->kind && g_strcmp0(a->name, b->name) == 0 && a->limit_ns == b->limit_ns &&
           a->percentile == b->percentile && a->level == b->level;
}

uint32_t rule_site_kinds(const Rule *rule) {
    switch (rule->kind) {
    case RULE_MARK:
        return SITE_KIND_BIT(MARK);
    case RULE_COUNTER:
        return SITE_KIND_BIT(COUNTER);
    case RULE_APP:
        return SITE_KIND_BIT(TRIGGER);
    case RULE_CRASH:
        return 0;
    case RULE_TICK:
        return SITE_KINDS_OF_SPANS & ~SITE_KIND_BIT(ASYNC);
    default:
        return SITE_KINDS_OF_SPANS;
    }
}

/* Names may hold commas and spaces, so a separator counts only where the start of a rule follows it. */
void rules_split(const char *list, GPtrArray *texts) {
    g_autoptr(GString) kinds = g_string_new(forms[0].word);
    for (int kind = 1; kind < N_RULE_KINDS; kind++)
        g_string_append_printf(kinds, "|%s", forms[kind].word);
    g_autofree char *separator = g_strdup_printf(
        "\\s*[,;]\\s*(?=(?:%s)\\s*(?::(?!:)|[,;]|$)|$)|\\s+(?=(?:%s):(?!:))", kinds->str, kinds->str);
    g_auto(GStrv) parts = g_regex_split_simple(separator, list, G_REGEX_CASELESS, 0);
    for (char **part = parts; *part; part++)
        if (**part)
            g_ptr_array_add(texts, g_strdup(*part));
}

bool rules_check(const GPtrArray *texts, GError **error) {
    if (texts && texts->len > MAX_RULES)
        return fail_usage(error, "a session takes at most %d trigger rules; start a second one", MAX_RULES);
    for (guint i = 0; texts && i < texts->len; i++) {
        g_auto(Rule) rule = { 0 };
        if (!rule_parse(&rule, texts->pdata[i], error))
            return false;
    }
    return true;
}
