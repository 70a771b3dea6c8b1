/* An explanation as text. It gives the answer first, then the evidence, and then what to do next. */
#include <math.h>
#include <stdio.h>

#include "ctl/cli/cli.h"
#include "ctl/view/explanation.h"
#include "ctl/view/explanation_commands.h"
#include "daemon/lib/capture/wall_clock.h"

/* A cause below this share is left to the JSON, once the causes before it explain half. */
#define MINOR_SHARE 0.02
/* The text says in how many slow instances a cause matters, if that is fewer than this share. */
#define WIDESPREAD 0.9

/* Breaks at spaces where the terminal is too narrow. `column` is where the text starts. */
static void print_wrapped(unsigned column, Style style, const char *text) {
    g_autofree char *printable = text_printable(text);
    g_auto(GStrv) words = g_strsplit(printable, " ", -1);
    unsigned at = column, width = terminal_width();
    fputs(style_on(style), stdout);
    for (char **word = words; *word; word++) {
        bool breaks = at > column && at + 1 + text_width(*word) > width;
        if (breaks)
            at = printf("\n%*s", (int)column, "") - 1;
        else if (word > words)
            at += printf(" ");
        fputs(*word, stdout);
        at += text_width(*word);
    }
    printf("%s\n", style_off(style));
}

G_GNUC_PRINTF(3, 4) static void print_indented(unsigned indent, Style style, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    printf("%*s", (int)indent, "");
    print_wrapped(indent, style, text);
}

static void print_cause(const ExplanationView *view, const Cause *cause, bool first, int time_width) {
    g_autofree char *extra =
        g_strconcat(view->wording.explanation->overview.is_alone ? "" : "+",
                    format_time(llround(cause->extra_ns), view->wording.time_unit).text, NULL);
    unsigned column = printf("  %3.0f%%  %*s  ", 100 * cause->share, time_width, extra);
    g_autofree char *what = phrase_cause(&view->wording, cause),
                    *change = phrase_change(&view->wording, cause);
    print_wrapped(column, first ? STYLE_RED : STYLE_BOLD, what);
    for (unsigned i = 1; i < cause_n_lines(cause); i++) {
        g_autofree char *link = phrase_link(&view->wording, cause, i);
        print_indented(column, STYLE_BOLD, "%s", link);
    }
    if (*change)
        print_indented(column, STYLE_PLAIN, "%s", change);
    if (cause->doubt == DOUBT_FEW_SAMPLES && cause_link(cause, cause->chain->len - 1)->stack)
        print_indented(column, STYLE_PLAIN, "not certain, with so few samples (%u)",
                       cause_link(cause, cause->chain->len - 1)->n_samples);

    uint64_t n_slow = view->wording.explanation->overview.n_slow;
    uint64_t n_reached = llround(cause->reach * (double)n_slow);
    if (cause->reach < WIDESPREAD && n_reached > 0)
        print_indented(column, STYLE_PLAIN, "matters in %s of the %s slow ones", format_count(n_reached).text,
                       format_count(n_slow).text);
    g_autofree char *path = phrase_path(&view->wording, cause);
    if (cause->path->len > 1 && !cause_names_path(cause))
        print_indented(column, STYLE_DIM, "%s", path);
}

static void print_causes(const ExplanationView *view) {
    const GArray *causes = view->wording.explanation->causes;
    const double *mean_ns = view->wording.explanation->overview.mean_ns;
    ShortText extra =
        format_time(llround(mean_ns[GROUP_SLOW] - mean_ns[GROUP_TYPICAL]), view->wording.time_unit);
    putchar('\n');
    print_indented(0, STYLE_BOLD, "Where the %s%s goes",
                   view->wording.explanation->overview.is_alone ? "" : "extra ", extra.text);

    int time_width = MAX((int)text_width(extra.text), 7) + 1;
    double rest = 1;
    for (unsigned i = 0; i < causes->len; i++) {
        const Cause *cause = &g_array_index(causes, Cause, i);
        if (cause->share < MINOR_SHARE && rest < 0.5)
            break;
        print_cause(view, cause, i == 0, time_width);
        rest -= cause->share;
    }
    if (rest >= 0.005)
        print_indented(2, STYLE_DIM, "%3.0f%%  in smaller causes", 100 * rest);
}

static void print_correlations(const ExplanationView *view) {
    const GArray *correlations = view->wording.explanation->correlations;
    bool one = view->wording.explanation->overview.n_slow == 1;
    if (correlations->len == 0)
        return;
    putchar('\n');
    print_indented(0, STYLE_BOLD, "What sets the slow %s apart", one ? "one" : "ones");
    for (unsigned i = 0; i < correlations->len; i++) {
        const Correlation *correlation = &g_array_index(correlations, Correlation, i);
        g_autofree char *what = phrase_correlation(&view->wording, correlation);
        double slow = 100 * correlation->rate[GROUP_SLOW], typical = 100 * correlation->rate[GROUP_TYPICAL];
        if (one || correlation->n_peak == 1)
            print_indented(2, STYLE_PLAIN, "%s: in the slowest and in %.0f%% of typical ones", what, typical);
        else if (correlation->n_peak)
            print_indented(2, STYLE_PLAIN, "%s: in %.0f%% of the slowest %s and %.0f%% of typical ones", what,
                           slow, format_count(correlation->n_peak).text, typical);
        else
            print_indented(2, STYLE_PLAIN, "%s: in %.0f%% of the slow ones and %.0f%% of typical ones", what,
                           slow, typical);
    }
}

/* A command is never wrapped, so that it can be copied. */
static void print_command(const char *command) {
    g_autofree char *printable = text_printable(command);
    printf("    %s%s%s\n", style_on(STYLE_CYAN), printable, style_off(STYLE_CYAN));
}

static char *phrase_begin(const Capture *capture, int64_t ns) {
    g_autoptr(GDateTime) date = wall_clock_date(capture_tables(capture), ns);
    if (date)
        return g_date_time_format(date, "%F %T.%f %Z");
    return g_strdup(format_offset(ns - capture_summary(capture).begin_ns).text);
}

static void print_instance(const ExplanationView *view, unsigned position) {
    const Explanation *explanation = view->wording.explanation;
    const WorstInstance *worst = &g_array_index(explanation->worst, WorstInstance, position);
    g_autofree char *thread = phrase_thread(&view->wording, worst->thread);
    g_autofree char *begin = phrase_begin(explanation->capture, worst->begin_ns);
    print_indented(2, STYLE_PLAIN, "%s%s at %s on %s%s",
                   format_time(worst->end_ns - worst->begin_ns, view->wording.time_unit).text,
                   worst->unfinished ? " and still open" : "", begin, thread,
                   worst->triggered ? "; fired the trigger" : "");

    g_autofree char *identity = phrase_identity(&view->wording, worst);
    if (*identity)
        print_indented(4, STYLE_PLAIN, "%s", identity);
    if (worst->cause > 0) {
        g_autofree char *cause =
            phrase_cause(&view->wording, &g_array_index(explanation->causes, Cause, worst->cause));
        print_indented(4, STYLE_PLAIN, "mostly: %s", cause);
    }
    g_autofree char *command = command_to_export(explanation, view->sources, position);
    print_command(command);
}

static void print_worst(const ExplanationView *view) {
    for (unsigned i = 0; i < view->wording.explanation->worst->len; i++) {
        if (i == 0)
            printf("\n%sThe worst%s\n", style_on(STYLE_BOLD), style_off(STYLE_BOLD));
        print_instance(view, i);
    }
}

static void print_doubt(const Explanation *explanation) {
    const Cause *first = explanation->causes->len ? (Cause *)explanation->causes->data : NULL;
    if (!first || first->doubt == DOUBT_NONE)
        return;
    putchar('\n');
    if (explanation->overview.async && first->path->len == 1)
        return print_indented(
            0, STYLE_DIM,
            "No span accounts for that time. TRACED_FLOW_OUT and TRACED_FLOW_IN tie an async span to the work done for it.");

    g_autofree char *doubt = phrase_doubt(first), *command = command_to_settle(explanation, first);
    print_indented(0, STYLE_DIM, "%s%s", doubt, command ? " This would settle it:" : "");
    if (command)
        print_command(command);
}

static void print_notes(const ExplanationView *view) {
    const Overview *overview = &view->wording.explanation->overview;
    const char *idle_call = view->wording.explanation->idle_call;
    print_doubt(view->wording.explanation);
    if (idle_call || overview->other_has_tail || overview->n_incomplete)
        putchar('\n');
    if (idle_call)
        print_indented(0, STYLE_DIM,
                       "With no spans, an instance is a thread's work from one idle wait%s%s to the next.",
                       *idle_call ? " in " : "", idle_call);
    if (overview->other_has_tail)
        print_indented(0, STYLE_DIM, "%s",
                       overview->measure == MEASURE_PERIOD
                           ? "The tick itself has a tail too: see --measure duration."
                           : "The time from one start to the next has a tail too: see --measure period.");
    if (overview->n_incomplete)
        print_indented(0, STYLE_DIM, "Not in the statistics: %s whose begin or end is not in the capture.",
                       format_count(overview->n_incomplete).text);
}

void print_explanation(const ExplanationView *view) {
    g_autofree char *summary = phrase_summary(&view->wording);
    print_indented(0, STYLE_PLAIN, "%s", summary);
    if (view->wording.explanation->overview.n_slow > 0) {
        print_causes(view);
        print_correlations(view);
        print_worst(view);
    }
    print_notes(view);
}
