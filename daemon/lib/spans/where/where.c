#include "daemon/lib/spans/where/where.h"

#include "daemon/lib/base/near_names.h"
#include "daemon/lib/capture/mask/policy.h"
#include "daemon/lib/spans/walk.h"
#include "daemon/lib/spans/where/condition.h"
#include "daemon/lib/spans/where/jobs.h"

typedef struct Finder {
    SpanSink sink;
    const Tables *tables;
    const GPtrArray *conditions;
    uint32_t own, inherited; /* a bit for each condition of that sort */
    bool needs_args;         /* No span without arguments can meet a condition. */
    GArray *entries;
    uint32_t met; /* the conditions that some span has met */
} Finder;

/* `user` has a bit for each condition that a descendant has met. */
static uint32_t test_span(const Finder *finder, Span *span) {
    uint32_t met = span->user.number, for_parent = met;
    for (guint i = 0; i < finder->conditions->len; i++) {
        const Condition *condition = finder->conditions->pdata[i];
        bool is_parents =
            condition->subject == CONDITION_TRACE && span->parent && span->trace == span->parent->trace;
        if (!is_parents && condition_holds(condition, finder->tables, span))
            *(condition->of_descendant ? &for_parent : &met) |= 1U << i;
    }
    if (for_parent && span->parent)
        span->parent->user.number |= for_parent;
    return met;
}

G_GNUC_NO_INLINE static void judge_span(Finder *finder, Span *span) {
    uint32_t met = test_span(finder, span), mask = met & finder->inherited;
    finder->met |= met;
    if (finder->own && (met & finder->own) == finder->own)
        mask |= MASK_OF_OWN;
    if (!mask)
        return;
    ChoiceEntry entry = choice_entry(finder->tables, span, mask);
    g_array_append_val(finder->entries, entry);
}

static void on_end(SpanSink *sink, Span *span) {
    if (span->n_args > 0 || !((Finder *)sink)->needs_args)
        judge_span((Finder *)sink, span);
}

static SpanSink *on_fork(const SpanSink *sink) {
    Finder *fork = g_memdup2(sink, sizeof(Finder));
    fork->entries = g_array_new(false, false, sizeof(ChoiceEntry));
    return &fork->sink;
}

static void on_merge(SpanSink *sink, SpanSink *const *forks, unsigned n_forks) {
    Finder *finder = (Finder *)sink;
    for (unsigned i = 0; i < n_forks; i++) {
        g_autofree Finder *fork = (Finder *)forks[i];
        g_array_append_vals(finder->entries, fork->entries->data, fork->entries->len);
        finder->met |= fork->met;
        g_array_unref(fork->entries);
    }
}

static Finder finder_for(const Tables *tables, const GPtrArray *conditions) {
    Finder finder = { { .end = on_end, .fork = on_fork, .merge = on_merge, .ignores_args = true },
                      tables,
                      conditions,
                      .needs_args = true };
    for (guint i = 0; i < conditions->len; i++) {
        const Condition *condition = conditions->pdata[i];
        *(condition_is_inherited(condition) ? &finder.inherited : &finder.own) |= 1U << i;
        finder.needs_args &= condition->subject == CONDITION_ARG && !condition->of_descendant;
        finder.sink.ignores_args &=
            condition->subject == CONDITION_NAME || condition->subject == CONDITION_DURATION;
        /* A descendant may be in another worker's chunk. */
        if (condition->of_descendant)
            finder.sink.fork = NULL;
    }
    return finder;
}

static char *advise_on_name(const Tables *tables, const Condition *condition) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (uint32_t id = 1; id < tables_n_sites(tables); id++)
        if (tables_site(tables, id)->kind != PB__SITE__KIND__ARG)
            g_ptr_array_add(names, tables_site(tables, id)->name);
    g_autofree char *near = near_names(condition->text, names);
    return near ? g_strdup_printf("; did you mean %s?", near) : NULL;
}

static char *advise(const Tables *tables, const Condition *condition) {
    g_autofree char *masked = mask_summary(false);
    if (condition->subject != CONDITION_ARG && check_arg_key(tables, "", condition->key, NULL))
        return g_strdup_printf("; for the argument of that name, write " ARG_PREFIX "%s", condition->key);
    if (condition->subject == CONDITION_NAME)
        return advise_on_name(tables, condition);
    if (masked && (condition->subject == CONDITION_ARG || condition->subject == CONDITION_ERROR))
        return g_strdup("; credentials read as '" MASK "' unless --reveal is given");
    return NULL;
}

/* The value in an expression may be a credential, so the warning names the key alone. */
static void warn_of_unmet(const Capture *capture, const Finder *finder) {
    for (guint i = 0; i < finder->conditions->len; i++) {
        if (finder->met >> i & 1)
            continue;
        const Condition *condition = finder->conditions->pdata[i];
        g_autofree char *advice = advise(finder->tables, condition);
        capture_warn(capture, "no span in %s matches the --where on '%s'%s", capture_label(capture),
                     condition->key, advice ?: "");
    }
}

static bool bind_all(const GPtrArray *conditions, const Capture *capture, GError **error) {
    for (guint i = 0; i < conditions->len; i++) {
        Condition *condition = conditions->pdata[i];
        if (condition->subject == CONDITION_ARG &&
            !check_arg_key(capture_tables(capture), capture_label(capture), condition->key, error))
            return false;
        condition_bind(condition, capture_tables(capture));
    }
    return true;
}

/* The query's other options do not apply here, since an ancestor or a sender may lie outside them. */
Choice *where_choose(const Query *query, Capture *capture, GError **error) {
    g_autoptr(GPtrArray) conditions = conditions_parse(query->conditions, error);
    if (!conditions || !bind_all(conditions, capture, error))
        return NULL;
    g_autoptr(Selection) everything = selection_new(&(Query){ 0 }, capture, NULL);
    Finder finder = finder_for(capture_tables(capture), conditions);
    Choice *choice = choice_new(finder.tables, finder.inherited | (finder.own ? MASK_OF_OWN : 0));
    finder.entries = choice->entries;
    walk_chunks(capture, everything, &finder.sink);
    choice_sort(choice);

    choice->is_each_met = finder.met == (finder.own | finder.inherited);
    if (!choice->is_each_met)
        warn_of_unmet(capture, &finder);
    else if (capture_summary(capture).kinds & (1U << EVENT_FLOW_IN | TASK_KINDS))
        choose_jobs(choice, capture, everything);
    return choice;
}
