/* An explanation as text. It gives the answer first, then the evidence, and then what to do next. */
#include <math.h>
#include <stdio.h>

#include "ctl/cli/cli.h"
#include "ctl/view/explanation.h"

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
        g_strconcat("+", format_time(llround(cause->extra_ns), view->time_unit).text, NULL);
    unsigned column = printf("  %3.0f%%  %*s  ", 100 * cause->share, time_width, extra);
    g_autofree char *what = phrase_cause(cause), *change = phrase_change(view, cause);
    print_wrapped(column, first ? STYLE_RED : STYLE_BOLD, what);
    print_indented(column, STYLE_PLAIN, "%s", change);

    uint64_t n_slow = view->explanation->overview.n_slow;
    uint64_t n_reached = llround(cause->reach * (double)n_slow);
    if (cause->reach < WIDESPREAD && n_reached > 0)
        print_indented(column, STYLE_PLAIN, "matters in %s of the %s slow ones", format_count(n_reached).text,
                       format_count(n_slow).text);
    g_autofree char *path = phrase_path(view, cause);
    if (cause->path->len > 1)
        print_indented(column, STYLE_DIM, "%s", path);
}

static void print_causes(const ExplanationView *view) {
    const GArray *causes = view->explanation->causes;
    const double *mean_ns = view->explanation->overview.mean_ns;
    ShortText extra = format_time(llround(mean_ns[GROUP_SLOW] - mean_ns[GROUP_TYPICAL]), view->time_unit);
    putchar('\n');
    print_indented(0, STYLE_BOLD, "Where the extra %s goes", extra.text);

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
    const GArray *correlations = view->explanation->correlations;
    bool one = view->explanation->overview.n_slow == 1;
    if (correlations->len == 0)
        return;
    putchar('\n');
    print_indented(0, STYLE_BOLD, "What sets the slow %s apart", one ? "one" : "ones");
    for (unsigned i = 0; i < correlations->len; i++) {
        const Correlation *correlation = &g_array_index(correlations, Correlation, i);
        g_autofree char *what = phrase_correlation(view, correlation);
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

static void print_instance(const ExplanationView *view, unsigned position) {
    const WorstInstance *worst = &g_array_index(view->explanation->worst, WorstInstance, position);
    g_autofree char *thread = phrase_thread(view, worst->thread), *cause = NULL;
    if (worst->cause >= 0)
        cause = phrase_cause(&g_array_index(view->explanation->causes, Cause, worst->cause));
    print_indented(2, STYLE_PLAIN, "%s%s at %s on %s%s%s%s",
                   format_time(worst->end_ns - worst->begin_ns, view->time_unit).text,
                   worst->unfinished ? " and still open" : "",
                   format_offset(worst->begin_ns - capture_summary(view->capture).begin_ns).text, thread,
                   worst->triggered ? "; fired the trigger" : "", cause ? "; mostly " : "", cause ?: "");

    /* The command is never wrapped, so that it can be copied. */
    g_autofree char *command = phrase_export(view, position), *printable = text_printable(command);
    printf("    %s%s%s\n", style_on(STYLE_CYAN), printable, style_off(STYLE_CYAN));
}

static void print_worst(const ExplanationView *view) {
    for (unsigned i = 0; i < view->explanation->worst->len; i++) {
        if (i == 0)
            printf("\n%sThe worst%s\n", style_on(STYLE_BOLD), style_off(STYLE_BOLD));
        print_instance(view, i);
    }
}

static const char *next_step(const Explanation *explanation) {
    const Cause *first = explanation->causes->len ? (Cause *)explanation->causes->data : NULL;
    if (!first || first->activity != ACTIVITY_SELF || first->change != CHANGE_SLOWER_CALLS)
        return NULL;
    if (explanation->overview.async && first->path->len == 1)
        return "No span accounts for that time. TRACED_FLOW_OUT and TRACED_FLOW_IN tie an async span to the work done for it.";
    if (!explanation->overview.has_states)
        return "To see whether that time was spent running, blocked or preempted, record with --sched.";
    return NULL;
}

static void print_notes(const ExplanationView *view) {
    const Overview *overview = &view->explanation->overview;
    const char *step = next_step(view->explanation);
    if (step || overview->other_has_tail || overview->n_incomplete)
        putchar('\n');
    if (step)
        print_indented(0, STYLE_DIM, "%s", step);
    if (overview->other_has_tail)
        print_indented(0, STYLE_DIM, "%s",
                       overview->measure == MEASURE_PERIOD
                           ? "The tick itself has a tail too: see --measure duration."
                           : "The time from one start to the next has a tail too: see --measure period.");
    if (overview->n_incomplete)
        print_indented(0, STYLE_DIM, "Not counted: %s whose begin or end is not in the capture.",
                       format_count(overview->n_incomplete).text);
}

void print_explanation(const ExplanationView *view) {
    g_autofree char *summary = phrase_summary(view);
    print_indented(0, STYLE_PLAIN, "%s", summary);
    if (view->explanation->overview.n_slow > 0) {
        print_causes(view);
        print_correlations(view);
        print_worst(view);
    }
    print_notes(view);
}
