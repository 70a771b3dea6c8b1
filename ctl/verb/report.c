/* tracedctl report: checks the options, opens the sources and hands over to a view. */
#include "ctl/cli/arguments.h"
#include "ctl/remote/input.h"
#include "ctl/view/view.h"

#define SORT_NOT_GIVEN ((SortKey)-1)

typedef enum ViewKind {
    VIEW_TREE,
    VIEW_FLAT,
    VIEW_COUNTERS,
    VIEW_TICKS,
    VIEW_CALLS,
} ViewKind;

typedef enum ReportStyle {
    REPORT_STYLE_TABLE,
    REPORT_STYLE_USD,
} ReportStyle;

typedef struct Settings {
    Report report;
    ViewKind view;
    ReportStyle style;
    bool merged;
} Settings;

#define FIELD(name) offsetof(Settings, name)
static const Option options[] = {
    { "view", 0, OPTION_CHOICE, FIELD(view), "tree|flat|counters|ticks|calls",
      "what to show (default: tree)" },
    { "by-thread", 0, OPTION_FLAG, FIELD(report.by_thread), NULL, "a tree for each thread" },
    { "merged", 0, OPTION_FLAG, FIELD(merged), NULL,
      "one tree for all threads (the default, except with --style usd)" },
    { "callers", 0, OPTION_TEXT, FIELD(report.callers), "NAME", "show who calls NAME, and who calls them" },
    { "fold-recursion", 0, OPTION_FLAG, FIELD(report.fold_recursion), NULL,
      "merge recursive calls into the outermost" },
    { "depth", 0, OPTION_COUNT, FIELD(report.depth), "N", "show N levels of spans" },
    { "min-percent", 0, OPTION_NUMBER, FIELD(report.min_percent), "PERCENT",
      "hide what has a smaller share" },
    { "sort", 0, OPTION_CHOICE, FIELD(report.sort),
      "total|self|count|mean|name|first|min|max|p50|p90|p99|p99.9",
      "the order of rows (default: total); from min on, flat view only" },
    { "iterations", 0, OPTION_COUNT, FIELD(report.iterations), "N", "divide totals and counts by N" },
    { "adjust-overhead", 0, OPTION_FLAG, FIELD(report.adjust_overhead), NULL,
      "take off what the scopes themselves cost" },
    { "style", 0, OPTION_CHOICE, FIELD(style), "table|usd", "usd is the text layout of OpenUSD's reporter" },
    { NULL },
};

static void settings_clear(Settings *settings) {
    options_clear(options, settings);
    query_clear(&settings->report.query);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Settings, settings_clear)

/* An option that a view would ignore is refused, so that nobody reads figures as what they are not. */
static bool check_options(const Settings *settings, GError **error) {
    const Report *report = &settings->report;
    bool tree = settings->view == VIEW_TREE, flat = settings->view == VIEW_FLAT;
    bool counters = settings->view == VIEW_COUNTERS, sorted = report->sort != SORT_NOT_GIVEN;
    const struct {
        bool broken;
        const char *rule;
    } rules[] = {
        { report->iterations == 0, "--iterations must be at least 1" },
        { report->by_thread && settings->merged, "choose either --by-thread or --merged" },
        { report->by_thread && !tree && !counters,
          "--by-thread needs --view tree or counters; --thread picks one thread" },
        { report->depth > 0 && !tree && !counters, "--depth needs --view tree or counters" },
        { report->callers && !tree, "--callers needs --view tree" },
        { report->fold_recursion && !tree && !flat, "--fold-recursion needs --view tree" },
        { report->fold_recursion && report->callers, "choose either --callers or --fold-recursion" },
        { report->adjust_overhead && !tree && !flat, "--adjust-overhead needs --view tree or flat" },
        { report->usd_style && !tree && !flat, "--style usd needs --view tree or flat" },
        { report->usd_style && report->json, "choose either --style usd or --json" },
        { report->usd_style && report->time_unit != TIME_UNIT_AUTO && report->time_unit != TIME_UNIT_MS,
          "--style usd always shows milliseconds; leave out --time-unit" },
        { sorted && tree && report->sort >= SORT_MIN,
          "--sort by min, max or a percentile needs --view flat" },
        { settings->view == VIEW_TICKS && (sorted || report->iterations > 1 || report->min_percent > 0),
          "--view ticks takes no --sort, --iterations or --min-percent; --min-duration hides short spans" },
        { sorted && counters && report->sort != SORT_NAME, "counters are sorted by name; leave out --sort" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        if (rules[i].broken)
            return fail_usage(error, "%s", rules[i].rule);
    return true;
}

static void fill_in_defaults(Settings *settings) {
    Report *report = &settings->report;
    bool usd_tree = report->usd_style && settings->view == VIEW_TREE;
    if (report->sort == SORT_NOT_GIVEN)
        report->sort = usd_tree ? SORT_FIRST : SORT_TOTAL;
    if (usd_tree && !settings->merged)
        report->by_thread = true;
}

static bool run(Invocation *invocation, GError **error) {
    g_auto(Settings) settings = { .report = { .sort = SORT_NOT_GIVEN, .iterations = 1 } };
    Report *report = &settings.report;
    const OptionGroup groups[] = {
        { options, &settings },
        { time_unit_option, &report->time_unit },
        { query_options, &report->query },
        { cli_json_option, &report->json },
        { NULL },
    };
    char **operands = cli_parse(invocation, groups, error);
    report->usd_style = settings.style == REPORT_STYLE_USD;
    if (!operands || !check_options(&settings, error))
        return false;
    fill_in_defaults(&settings);

    View *const views[] = { view_tree, view_flat, view_counters, view_ticks, view_calls };
    g_auto(GStrv) sources = source_choose(operands, report->query.units, error);
    g_autoptr(Source) source = report->capture = sources ? source_open_all(sources, error) : NULL;
    return source && views[settings.view](report, error);
}

const Verb verb_report = {
    .name = "report",
    .arguments = "[SOURCE...] [OPTION...]",
    .summary = "Show where the time went",
    .details = "A SOURCE is a file, a session or a snapshot; the default is " DEFAULT_CAPTURE ".\n"
               "'total' includes the spans inside a span, and 'self' does not.",
    .examples = "tracedctl report --depth 3 --min-percent 1\n"
                "tracedctl report web --view flat --sort p99\n"
                "tracedctl report run.traced --callers malloc\n"
                "tracedctl report build.json --by-thread --from 2s --to 5s\n"
                "tracedctl report --style usd --fold-recursion --adjust-overhead",
    .max_operands = ANY_NUMBER,
    .limits = TAKES_READING_LIMITS,
    .run = run,
};
