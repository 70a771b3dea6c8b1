#include "daemon/lib/analysis/explain/explain.h"

#include "daemon/lib/analysis/explain/correlations.h"
#include "daemon/lib/analysis/explain/first_pass.h"
#include "daemon/lib/analysis/explain/second_pass.h"
#include "daemon/lib/capture/site_kinds.h"

static bool names_span(const Site *site, const char *name) {
    return (uint32_t)site->kind < 32 && (SITE_KINDS_OF_SPANS >> site->kind & 1) &&
           g_str_equal(site->name, name);
}

static bool fail_unknown(const Capture *capture, const char *name, GError **error) {
    g_autofree char *near = near_site_names(name, capture_tables(capture), SITE_KINDS_OF_SPANS);
    if (!near)
        return fail(error, "%s has no spans; 'tracedctl info' shows what it holds", capture_label(capture));
    return fail(error, "%s has no span named '%s'; did you mean %s?", capture_label(capture), name, near);
}

static bool fail_unmeasured(const Capture *capture, const char *name, const Overview *overview,
                            GError **error) {
    if (overview->measure == MEASURE_PERIOD)
        return fail(error,
                    "'%s' does not run twice on one thread of %s, so it has no period; use --measure length",
                    name, capture_label(capture));
    return fail(error,
                "%s has no complete instance of '%s' in the part selected; record for longer or select more",
                capture_label(capture), name);
}

static int worst_first(const void *left, const void *right) {
    const WorstInstance *a = left, *b = right;
    int64_t a_ns = a->end_ns - a->begin_ns, b_ns = b->end_ns - b->begin_ns;
    if (a->triggered != b->triggered)
        return b->triggered - a->triggered;
    return (a_ns < b_ns) - (a_ns > b_ns);
}

static void list_worst(GArray *worst, const GArray *instances, const Attribution *attribution, size_t limit) {
    for (unsigned i = 0; i < instances->len; i++) {
        const Instance *instance = &g_array_index(instances, Instance, i);
        if (!instance->slow)
            continue;
        WorstInstance entry = { instance->begin_ns,   instance->end_ns,
                                instance->thread,     instance->triggered,
                                instance->unfinished, attribution_main_cause(attribution, i) };
        g_array_append_val(worst, entry);
    }
    g_array_sort(worst, worst_first);
    g_array_set_size(worst, MIN(worst->len, limit));
}

static bool compare(Capture *capture, const Question *question, Matcher matcher, const Cohorts *cohorts,
                    Explanation *explanation, GError **error) {
    const GArray *instances = cohorts->instances;
    g_autoptr(Attribution) attribution = attribution_new(matcher.tables, matcher.name, cohorts);
    g_autoptr(Features) features = features_new(matcher.tables, cohorts);
    g_autoptr(PathBuilder) builder =
        path_builder_new(matcher.tables, instances, cohorts->overview.measure, attribution, features);
    bool has_flows = capture_summary(capture).kinds & (1U << EVENT_FLOW_OUT | 1U << EVENT_FLOW_IN);
    bool across_threads = has_flows || cohorts->overview.async;
    if (!second_pass(capture, &question->query, matcher, instances, across_threads, builder, error))
        return false;

    path_builder_finish(builder);
    attribution_rank(attribution, question->max_causes, explanation->causes);
    correlations_find(features, matcher.name, explanation->correlations);
    list_worst(explanation->worst, instances, attribution, question->max_worst);
    return true;
}

static void cause_clear(void *cause) {
    g_array_unref(((Cause *)cause)->path);
}

static Explanation *explanation_new(Overview overview) {
    Explanation *explanation = g_new(Explanation, 1);
    *explanation = (Explanation){
        .overview = overview,
        .causes = g_array_new(false, false, sizeof(Cause)),
        .correlations = g_array_new(false, false, sizeof(Correlation)),
        .worst = g_array_new(false, false, sizeof(WorstInstance)),
    };
    g_array_set_clear_func(explanation->causes, cause_clear);
    g_array_set_clear_func(explanation->correlations, correlation_clear);
    return explanation;
}

Explanation *explain(Capture *capture, const Question *question, GError **error) {
    const Tables *tables = capture_tables(capture);
    g_autofree bool *named = g_new0(bool, tables_n_sites(tables));
    Matcher matcher = { tables, .n_sites = tables_n_sites(tables), .named = named };
    for (uint32_t site = 1; site < matcher.n_sites; site++)
        if ((named[site] = names_span(tables_site(tables, site), question->name)))
            matcher.name = tables_name_id(tables, site);
    if (!matcher.name) {
        fail_unknown(capture, question->name, error);
        return NULL;
    }

    g_auto(Cohorts) cohorts = { 0 };

    if (!first_pass(capture, question, matcher, &cohorts, error))
        return NULL;
    if (cohorts.overview.n_instances == 0) {
        fail_unmeasured(capture, question->name, &cohorts.overview, error);
        return NULL;
    }

    g_autoptr(Explanation) explanation = explanation_new(cohorts.overview);
    if (cohorts.instances->len > 0 && !compare(capture, question, matcher, &cohorts, explanation, error))
        return NULL;
    return g_steal_pointer(&explanation);
}

void explanation_free(Explanation *explanation) {
    g_array_unref(explanation->causes);
    g_array_unref(explanation->correlations);
    g_array_unref(explanation->worst);
    g_free(explanation);
}
