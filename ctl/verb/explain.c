/* tracedctl explain: why the slow instances of a span are slow. */
#include "daemon/lib/analysis/explain/explain.h"
#include "ctl/cli/arguments.h"
#include "ctl/remote/input.h"
#include "ctl/view/explanation.h"

static const Option options[] = {
    { "slowest", 0, OPTION_NUMBER, offsetof(Question, slowest_percent), "PERCENT",
      "the part of the instances to look into (default: 1%)" },
    { "measure", 0, OPTION_CHOICE, offsetof(Question, measure), "auto|duration|period",
      "period is from one start to the next; auto takes it for late ticks" },
    { "causes", 0, OPTION_COUNT, offsetof(Question, max_causes), "N", "list at most N causes (default: 8)" },
    { "worst", 0, OPTION_COUNT, offsetof(Question, max_worst), "N",
      "list the N worst instances (default: 3)" },
    { NULL },
};

static void question_clear(Question *question) {
    query_clear(&question->query);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Question, question_clear)

static bool check_question(const Question *question, GError **error) {
    if (question->slowest_percent == 0 || question->slowest_percent > 50)
        return fail_usage(error, "--slowest must be above 0%% and at most 50%%");
    return question->max_causes > 0 || fail_usage(error, "--causes must be at least 1");
}

/*
 * Says whether the last operand is a source and not a span. A span may have any name, so a plain word is a
 * session only where there is nothing else to read.
 */
static bool is_source(const char *operand, bool is_only, const Query *query) {
    if (input_is_remote(operand))
        return is_only &&
               (strchr(operand, '@') || (!query->units && !g_file_test(DEFAULT_CAPTURE, G_FILE_TEST_EXISTS)));
    return (is_only && g_str_equal(operand, "-")) || g_str_has_suffix(operand, ".traced") ||
           (is_only && !g_file_test(DEFAULT_CAPTURE, G_FILE_TEST_EXISTS) &&
            g_file_test(operand, G_FILE_TEST_IS_REGULAR));
}

static bool run(Invocation *invocation, GError **error) {
    g_auto(Question) question = { QUESTION_DEFAULTS };
    ExplanationView view = { 0 };
    bool json = false;
    const OptionGroup groups[] = {
        { options, &question },
        { time_unit_option, &view.wording.time_unit },
        { query_options, &question.query },
        { cli_json_option, &json },
        { NULL },
    };
    char **operands = cli_parse(invocation, groups, error);
    if (!operands || !check_question(&question, error))
        return false;
    unsigned n_operands = g_strv_length(operands);
    if (n_operands > 0 && !is_source(operands[n_operands - 1], n_operands == 1, &question.query))
        question.name = g_steal_pointer(&operands[n_operands - 1]);

    g_auto(GStrv) sources = input_choose(operands, question.query.units, error);
    g_autoptr(Input) input = sources ? input_open_all(sources, error) : NULL;
    g_autoptr(Explanation) explanation = input ? explain(input, &question, error) : NULL;
    if (!explanation)
        return false;
    view.sources = sources[0] ? sources : (char *[]){ DEFAULT_CAPTURE, NULL };
    view.wording.explanation = explanation;
    (json ? print_explanation_json : print_explanation)(&view);
    return true;
}

const Verb verb_explain = {
    .name = "explain",
    .arguments = "[SOURCE...] [SPAN] [OPTION...]",
    .summary = "Say why the slow instances of a span are slow",
    .details =
        "Compares the slowest instances of SPAN with typical ones, and ranks what makes up the difference.\n"
        "In a capture made with --why it names the lock and its holder, the peer, the file or the function.\n"
        "With no SPAN it takes the span that fired a snapshot's trigger or, where there are no spans, each\n"
        "thread's work from one idle wait to the next.\n"
        "A SOURCE is a file, a session or a snapshot; the default is " DEFAULT_CAPTURE ".",
    .examples = "tracedctl explain request\n"
                "tracedctl explain web@last\n"
                "tracedctl explain run.traced query --slowest 5% --thread worker\n"
                "tracedctl explain game.traced render --measure period",
    .common_options = "slowest from to json",
    .max_operands = ANY_NUMBER,
    .limits = TAKES_READING_LIMITS,
    .run = run,
};
