/* An explanation as JSON. */
#include <math.h>

#include "ctl/view/explanation.h"
#include "ctl/view/result.h"
#include "daemon/lib/report/view.h"

static void put_thread(Json *json, const Tables *tables, uint32_t thread) {
    g_autoptr(Result) result = result_new();
    view_add_thread(result->root, tables, thread);
    row_put_json(json, result->root);
}

static void put_phrase(Json *json, const char *key, char *phrase) {
    json_text(json, key, phrase);
    g_free(phrase);
}

static void put_cause(Json *json, const ExplanationView *view, const Cause *cause) {
    static const char *const kinds[N_ACTIVITIES] = { "self", "blocked", "preempted", "queued", "lost" };
    static const char *const changes[] = { "slower_calls", "more_calls", "more_and_slower_calls",
                                           "only_in_slow" };
    json_open_object(json, NULL);
    json_open_array(json, "path");
    unsigned n_hops = 0;
    for (unsigned i = 0; i < cause->path->len; i++) {
        json_text(json, NULL, g_array_index(cause->path, PathPart, i).name);
        n_hops += g_array_index(cause->path, PathPart, i).thread != 0;
    }
    json_close_array(json);
    json_int(json, "extra_ns", llround(cause->extra_ns));
    json_double(json, "share", cause->share);
    json_text(json, "kind", kinds[cause->activity]);
    json_text(json, "change", changes[cause->change]);
    json_bool(json, "between", cause->between);
    json_uint(json, "hops", n_hops);
    json_int(json, "slow_ns", llround(cause->ns[GROUP_SLOW]));
    json_int(json, "typical_ns", llround(cause->ns[GROUP_TYPICAL]));
    json_double(json, "slow_calls", round(cause->calls[GROUP_SLOW] * 1e4) / 1e4);
    json_double(json, "typical_calls", round(cause->calls[GROUP_TYPICAL] * 1e4) / 1e4);
    json_double(json, "slow_rate", cause->reach);
    put_phrase(json, "text", phrase_cause(cause));
    put_phrase(json, "detail", phrase_change(view, cause));
    json_close_object(json);
}

static void put_value(Json *json, const Value *value) {
    if (value->type == VALUE_BOOL)
        json_bool(json, "value", value->natural);
    else if (value->type == VALUE_INT)
        json_int(json, "value", value->integer);
    else if (value->type == VALUE_UINT || value->type == VALUE_POINTER)
        json_uint(json, "value", value->natural);
    else if (value->type == VALUE_DOUBLE)
        json_double(json, "value", value->real);
    else
        put_phrase(json, "value", g_utf8_make_valid(value->bytes, value->size));
}

static void put_correlation(Json *json, const ExplanationView *view, const Correlation *correlation) {
    static const char *const kinds[] = { "equal", "at_least", "at_most", "mark", "thread", "process" };
    const Tables *tables = capture_tables(view->capture);
    json_open_object(json, NULL);
    json_text(json, "kind", kinds[correlation->kind]);
    if (correlation->kind == CORRELATION_THREAD) {
        put_thread(json, tables, correlation->value.natural);
    } else if (correlation->kind == CORRELATION_PROCESS) {
        json_int(json, "pid", tables_process(tables, correlation->value.natural)->pid);
        json_text(json, "process", tables_process(tables, correlation->value.natural)->name);
    } else {
        json_text(json, "span", correlation->span);
        json_text(json, "key", correlation->key);
        put_value(json, &correlation->value);
    }
    json_uint(json, "slow_count", correlation->n_peak ?: view->explanation->overview.n_slow);
    json_double(json, "slow_rate", correlation->rate[GROUP_SLOW]);
    json_double(json, "typical_rate", correlation->rate[GROUP_TYPICAL]);
    put_phrase(json, "text", phrase_correlation(view, correlation));
    json_close_object(json);
}

static void put_worst(Json *json, const ExplanationView *view, unsigned position) {
    const WorstInstance *worst = &g_array_index(view->explanation->worst, WorstInstance, position);
    json_open_object(json, NULL);
    json_int(json, "duration_ns", worst->end_ns - worst->begin_ns);
    json_int(json, "offset_ns", worst->begin_ns - capture_summary(view->capture).begin_ns);
    put_thread(json, capture_tables(view->capture), worst->thread);
    json_bool(json, "triggered", worst->triggered);
    json_bool(json, "incomplete", worst->unfinished);
    if (worst->cause >= 0)
        json_int(json, "cause", worst->cause);
    put_phrase(json, "command", phrase_export(view, position));
    json_close_object(json);
}

static void put_overview(Json *json, const ExplanationView *view) {
    const Overview *overview = &view->explanation->overview;
    json_text(json, "span", view->question->name);
    json_text(json, "measure", overview->measure == MEASURE_PERIOD ? "period" : "duration");
    put_phrase(json, "summary", phrase_summary(view));
    json_bool(json, "has_tail", overview->n_slow > 0);
    json_uint(json, "count", overview->n_instances);
    json_uint(json, "incomplete_count", overview->n_incomplete);
    json_uint(json, "slow_count", overview->n_slow);
    json_int(json, "p50_ns", overview->median_ns);
    json_int(json, "max_ns", overview->max_ns);
    if (overview->n_slow > 0) {
        json_int(json, "slow_ns", llround(overview->mean_ns[GROUP_SLOW]));
        json_int(json, "typical_ns", llround(overview->mean_ns[GROUP_TYPICAL]));
    }
}

void print_explanation_json(const ExplanationView *view) {
    const Explanation *explanation = view->explanation;
    Json *json = json_begin(false);
    put_overview(json, view);
    json_open_array(json, "causes");
    for (unsigned i = 0; i < explanation->causes->len; i++)
        put_cause(json, view, &g_array_index(explanation->causes, Cause, i));
    json_close_array(json);
    json_open_array(json, "traits");
    for (unsigned i = 0; i < explanation->correlations->len; i++)
        put_correlation(json, view, &g_array_index(explanation->correlations, Correlation, i));
    json_close_array(json);
    json_open_array(json, "worst");
    for (unsigned i = 0; i < explanation->worst->len; i++)
        put_worst(json, view, i);
    json_close_array(json);
    json_end(json);
}
