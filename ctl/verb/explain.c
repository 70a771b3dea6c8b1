/* tracedctl explain: why the slow instances of a span are slow. */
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

static bool run(Invocation *invocation, GError **error) {
    g_auto(Question) question = { .slowest_percent = 1, .max_causes = 8, .max_worst = 3 };
    ExplanationView view = { .question = &question };
    bool json = false;
    const OptionGroup groups[] = {
        { options, &question },
        { time_unit_option, &view.time_unit },
        { query_options, &question.query },
        { cli_json_option, &json },
        { NULL },
    };
    char **operands = cli_parse(invocation, groups, error);
    if (!operands || !check_question(&question, error))
        return false;
    question.name = g_steal_pointer(&operands[g_strv_length(operands) - 1]);
    if (!operands[0] && g_file_test(question.name, G_FILE_TEST_IS_REGULAR) &&
        !g_file_test(DEFAULT_CAPTURE, G_FILE_TEST_EXISTS)) {
        fail_usage(error, "name the span after '%s'; 'tracedctl report --view flat' lists them",
                   question.name);
        return false;
    }

    g_auto(GStrv) sources = input_choose(operands, question.query.units, error);
    g_autoptr(Input) input = sources ? input_open_all(sources, error) : NULL;
    g_autoptr(Explanation) explanation = input ? explain(input, &question, error) : NULL;
    if (!explanation)
        return false;
    view.capture = input;
    view.sources = sources[0] ? sources : (char *[]){ DEFAULT_CAPTURE, NULL };
    view.explanation = explanation;
    (json ? print_explanation_json : print_explanation)(&view);
    return true;
}

const Verb verb_explain = {
    .name = "explain",
    .arguments = "[SOURCE...] SPAN [OPTION...]",
    .summary = "Say why the slow instances of a span are slow",
    .details =
        "Compares the slowest instances of SPAN with typical ones, and ranks the call paths that make up\n"
        "the difference, in other threads and processes too where flows lead there.\n"
        "A SOURCE is a file, a session or a snapshot; the default is " DEFAULT_CAPTURE ".",
    .examples = "tracedctl explain request\n"
                "tracedctl explain web@last request\n"
                "tracedctl explain run.traced query --slowest 5% --thread worker\n"
                "tracedctl explain game.traced render --measure period",
    .common_options = "slowest from to json",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .limits = TAKES_READING_LIMITS,
    .run = run,
};
