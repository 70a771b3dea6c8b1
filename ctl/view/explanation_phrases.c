/* The phrases that the text and the JSON of an explanation share. */
#include <math.h>

#include "ctl/cli/shell.h"
#include "ctl/view/explanation.h"
#include "daemon/lib/capture/wall_clock.h"
#include "daemon/lib/json/json_text.h"

#define PATH_ENDS 4 /* A long path keeps this many names at each end. */

static ShortText time_of(const ExplanationView *view, double ns) {
    return format_time(llround(ns), view->time_unit);
}

static ShortText format_calls(double calls) {
    if (calls >= 99.5)
        return format_count(llround(calls));
    ShortText result;
    g_snprintf(result.text, sizeof(result.text), "%.2g", calls);
    return result;
}

static char *phrase_no_tail(const ExplanationView *view) {
    const Overview *overview = &view->explanation->overview;
    const char *name = view->question->name;
    ShortText median = time_of(view, (double)overview->median_ns);
    if (overview->n_instances == 1)
        return g_strdup_printf(
            "%s has no tail: there is only one to measure (%s), and nothing to compare it with.", name,
            median.text);
    return g_strdup_printf("%s has no tail: of %s %s the median takes %s and the slowest %s.", name,
                           format_count(overview->n_instances).text,
                           overview->measure == MEASURE_PERIOD ? "periods" : "instances", median.text,
                           time_of(view, (double)overview->max_ns).text);
}

char *phrase_summary(const ExplanationView *view) {
    const Overview *overview = &view->explanation->overview;
    if (overview->n_slow == 0)
        return phrase_no_tail(view);

    bool one = overview->n_slow == 1, period = overview->measure == MEASURE_PERIOD;
    GString *text = g_string_new(view->question->name);
    g_string_append(text, period ? ", from one start to the next: the slowest " : ": the slowest ");
    if (!one)
        g_string_append_printf(text, "%s%s ", format_count(overview->n_slow).text,
                               overview->estimated ? " or so" : "");
    g_string_append_printf(text, "of %s %s %s%s", format_count(overview->n_instances).text,
                           one ? "takes" : "take", time_of(view, overview->mean_ns[GROUP_SLOW]).text,
                           one ? "" : " on average");
    if (!one && (double)overview->max_ns > 2 * overview->mean_ns[GROUP_SLOW])
        g_string_append_printf(text, " and up to %s", time_of(view, (double)overview->max_ns).text);
    g_string_append_printf(text, "; a typical one takes %s.",
                           time_of(view, overview->mean_ns[GROUP_TYPICAL]).text);
    return g_string_free(text, false);
}

static const PathPart *part_at(const Cause *cause, unsigned index) {
    return &g_array_index(cause->path, PathPart, index);
}

static bool is_the_pause(const Cause *cause) {
    return cause->between && cause->path->len == 1;
}

char *phrase_cause(const Cause *cause) {
    static const char *const openings[N_ACTIVITIES] = {
        [ACTIVITY_SELF] = "",
        [ACTIVITY_BLOCKED] = "blocked in ",
        [ACTIVITY_PREEMPTED] = "preempted in ",
        [ACTIVITY_QUEUED] = "waiting in the queue for ",
        [ACTIVITY_LOST] = "unknown, as events were lost in ",
    };
    bool own_time = cause->path->len == 1 && !cause->between && cause->activity == ACTIVITY_SELF;
    return g_strconcat(openings[cause->activity], is_the_pause(cause) ? "the gap before the next " : "",
                       part_at(cause, cause->path->len - 1)->name, own_time ? " itself" : "", NULL);
}

char *phrase_change(const ExplanationView *view, const Cause *cause) {
    const double *calls = cause->calls, *ns = cause->ns;
    ShortText slow_calls = format_calls(calls[GROUP_SLOW]), usual_calls = format_calls(calls[GROUP_TYPICAL]);
    if (cause->activity != ACTIVITY_SELF || cause->path->len == 1 || calls[GROUP_SLOW] == 0) {
        g_autofree char *more =
            g_strdup_printf("; calls: %s instead of %s", slow_calls.text, usual_calls.text);
        return g_strdup_printf("%s instead of %s%s", time_of(view, ns[GROUP_SLOW]).text,
                               ns[GROUP_TYPICAL] > 0 ? time_of(view, ns[GROUP_TYPICAL]).text : "none",
                               cause->change == CHANGE_SLOWER_CALLS ? "" : more);
    }

    ShortText each = time_of(view, ns[GROUP_SLOW] / calls[GROUP_SLOW]);
    if (cause->change == CHANGE_ONLY_IN_SLOW && calls[GROUP_SLOW] < 1.05)
        return g_strdup_printf("runs %s in the slow ones, taking %s",
                               calls[GROUP_TYPICAL] > 0 ? "almost only" : "only", each.text);
    if (cause->change == CHANGE_ONLY_IN_SLOW)
        return g_strdup_printf("runs %s in the slow ones: %s calls per instance, at %s each",
                               calls[GROUP_TYPICAL] > 0 ? "almost only" : "only", slow_calls.text, each.text);
    if (cause->change == CHANGE_MORE_CALLS)
        return g_strdup_printf("called more often: %s times instead of %s, at %s each", slow_calls.text,
                               usual_calls.text, each.text);

    ShortText usual_each = time_of(view, ns[GROUP_TYPICAL] / calls[GROUP_TYPICAL]);
    if (cause->change == CHANGE_SLOWER_CALLS)
        return g_strdup_printf("each call slower: %s instead of %s", each.text, usual_each.text);
    return g_strdup_printf("more calls, and slower: %s per instance instead of %s, at %s each instead of %s",
                           slow_calls.text, usual_calls.text, each.text, usual_each.text);
}

static const char *name_or(const char *name, const char *fallback) {
    return *name ? name : fallback;
}

char *phrase_path(const ExplanationView *view, const Cause *cause) {
    const Tables *tables = capture_tables(view->capture);
    GString *text = g_string_new(cause->between ? "after " : "");
    unsigned n = cause->path->len;
    for (unsigned i = 0; i < n; i++) {
        if (i == PATH_ENDS && n > 3 * PATH_ENDS) {
            g_string_append_printf(text, " > (%s more)", format_count(n - 2 * PATH_ENDS).text);
            i = n - PATH_ENDS;
        }
        const PathPart *part = part_at(cause, i);
        if (i > 0)
            g_string_append(text, part->thread ? " ~> " : " > ");
        g_string_append(text, part->name);
        const Thread *thread = tables_thread(tables, part->thread);
        const char *process = tables_process(tables, thread->process)->name;
        if (part->thread && *name_or(thread->name, process))
            g_string_append_printf(text, " [%s]", name_or(thread->name, process));
    }
    return g_string_free(text, false);
}

static char *phrase_process(const ExplanationView *view, uint32_t id) {
    const Process *process = tables_process(capture_tables(view->capture), id);
    return g_strdup_printf("%s (pid %" G_GINT64_FORMAT ")", name_or(process->name, "a process"),
                           process->pid);
}

char *phrase_thread(const ExplanationView *view, uint32_t id) {
    const Thread *thread = tables_thread(capture_tables(view->capture), id);
    g_autofree char *process = phrase_process(view, thread->process);
    if (!*thread->name)
        return g_strdup_printf("thread %" G_GINT64_FORMAT " of %s", thread->tid, process);
    return g_strdup_printf("thread '%s' (tid %" G_GINT64_FORMAT ") of %s", thread->name, thread->tid,
                           process);
}

static char *phrase_value(const Value *value) {
    if (value->type == VALUE_DOUBLE)
        return g_strdup_printf(value->real == round(value->real) ? "%.17g" : "%.6g", value->real);
    if (value->type == VALUE_JSON)
        return g_strndup(value->bytes, value->size);
    GString *text = g_string_new(NULL);
    json_append_value(text, value);
    return g_string_free(text, false);
}

char *phrase_correlation(const ExplanationView *view, const Correlation *correlation) {
    if (correlation->kind == CORRELATION_MARK)
        return g_strdup_printf("the mark '%s' in %s", correlation->key, correlation->span);
    if (correlation->kind == CORRELATION_THREAD)
        return phrase_thread(view, correlation->value.natural);
    if (correlation->kind == CORRELATION_PROCESS) {
        g_autofree char *process = phrase_process(view, correlation->value.natural);
        return g_strconcat("running in ", process, NULL);
    }

    g_autofree char *value = phrase_value(&correlation->value);
    if (correlation->kind == CORRELATION_EQUAL)
        return g_strdup_printf("%s = %s on %s", correlation->key, value, correlation->span);
    g_autofree char *usual = phrase_value(&(Value){ VALUE_DOUBLE, .real = correlation->typical_median });
    return g_strdup_printf("%s %s %s on %s (typically %s)", correlation->key,
                           correlation->kind == CORRELATION_AT_LEAST ? ">=" : "<=", value, correlation->span,
                           usual);
}

/*
 * An offset counts from the source's start, which moves as a flight recorder forgets, and stands for another
 * moment once the file is recorded again. A time of day always means the same. The offset remains for a
 * capture that has no wall clock, and for a moment that a step of the wall clock has made ambiguous.
 */
static char *phrase_moment(const Capture *capture, int64_t ns) {
    const Tables *tables = capture_tables(capture);
    int64_t wall_ns, back_ns;
    if (wall_clock_from_capture(tables, ns, &wall_ns) && wall_clock_to_capture(tables, wall_ns, &back_ns) &&
        llabs(back_ns - ns) < NS_PER_US)
        return wall_clock_text(tables, ns);
    return g_strdup(format_offset(ns - capture_summary(capture).begin_ns).text);
}

/* A margin keeps the instance whole although times are rounded, and shows what led up to it. */
char *phrase_export(const ExplanationView *view, unsigned position) {
    const WorstInstance *worst = &g_array_index(view->explanation->worst, WorstInstance, position);
    int64_t margin_ns = (worst->end_ns - worst->begin_ns) / 10 + 2 * NS_PER_US;
    g_autofree char *from = phrase_moment(view->capture, worst->begin_ns - margin_ns);
    g_autofree char *to = phrase_moment(view->capture, worst->end_ns + margin_ns);

    GString *command = g_string_new("tracedctl export");
    for (char *const *source = view->sources; *source; source++) {
        g_autofree char *word = shell_word(*source);
        bool looks_like_option = (*source)[0] == '-' && (*source)[1];
        g_string_append_printf(command, " %s%s", looks_like_option ? "./" : "", word);
    }
    g_string_append_printf(command, " --from %s --to %s -o slow-%u.pftrace", from, to, position + 1);
    return g_string_free(command, false);
}
