/* tracedctl diff: what changed between two sources, and the gate for CI. */
#include "ctl/cli/arguments.h"
#include "ctl/remote/input.h"
#include "ctl/view/result.h"
#include "daemon/lib/report/difference.h"

static const Option options[] = {
    { "fail-over", 0, OPTION_NUMBER, offsetof(DiffView, fail_over_percent), "PERCENT",
      "exit with 1 if anything is more than this much slower, beyond noise" },
    { "compare", 0, OPTION_CHOICE, offsetof(DiffView, basis), "mean|total",
      "compare the mean time of a call (default), or the time of all calls" },
    { "rows", 0, OPTION_COUNT, offsetof(DiffView, max_rows), "N", "show N rows of each table (default: 20)" },
    { NULL },
};

static bool compare(char **sources, const Query *query, DiffView view, bool json, GError **error) {
    g_autoptr(Input) a = input_open(sources[0], error);
    g_autoptr(Input) b = a ? input_open(sources[1], error) : NULL;
    g_autoptr(Profile) before = b ? profile_of(a, query, error) : NULL;
    g_autoptr(Profile) after = before ? profile_of(b, query, error) : NULL;
    if (!after)
        return false;

    g_autoptr(Diff) diff = diff_new(before, after, view.basis);
    view.diff = diff;
    if (json)
        view.max_rows = UINT64_MAX;
    g_autoptr(Result) result = result_new();
    diff_view_fill(&view, result);
    result_print(result, json, view.time_unit);
    return diff_view_pass_gate(&view, error);
}

static bool run(Invocation *invocation, GError **error) {
    DiffView view = { .max_rows = 20, .fail_over_percent = -1 };
    g_auto(Query) query = { 0 };
    bool json = false;
    const OptionGroup groups[] = {
        { options, &view },
        { time_unit_option, &view.time_unit },
        { query_options, &query },
        { cli_json_option, &json },
        { NULL },
    };
    char **sources = cli_parse(invocation, groups, error);
    if (!sources)
        return false;
    return compare(sources, &query, view, json, error);
}

const Verb verb_diff = {
    .name = "diff",
    .arguments = "A B [OPTION...]",
    .summary = "Show what changed from one source to another",
    .details =
        "Compares each span name, sampled function and call path, and marks the changes that are within noise.\n"
        "'self' is the time that B gained or lost in the span itself, over all its calls.",
    .examples = "tracedctl diff capture.traced.old capture.traced\n"
                "tracedctl diff main.traced branch.traced --fail-over 10%\n"
                "tracedctl diff web@1 web@2 --filter 'db.*' --compare total",
    .common_options = "fail-over compare filter json",
    .min_operands = 2,
    .max_operands = 2,
    .limits = TAKES_READING_LIMITS,
    .run = run,
};
