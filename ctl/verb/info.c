/* tracedctl info: what a source holds. */
#include "ctl/view/info.h"
#include "ctl/cli/arguments.h"
#include "ctl/remote/input.h"

static bool run(Invocation *invocation, GError **error) {
    bool as_json = false;
    const OptionGroup groups[] = { { cli_json_option, &as_json }, { NULL } };
    char **operands = cli_parse(invocation, groups, error);
    g_autoptr(Input) capture = operands ? input_open_all(operands, error) : NULL;
    return capture && print_info(capture, as_json, error);
}

const Verb verb_info = {
    .name = "info",
    .arguments = "[SOURCE...] [OPTION...]",
    .summary = "Show what a capture holds, and what was lost",
    .details =
        "A SOURCE is a file, a session or a snapshot; with none it is capture.traced. Every chunk is read,\n"
        "so this also checks a file for damage.",
    .examples = "tracedctl info\n"
                "tracedctl info web@last --json",
    .max_operands = ANY_NUMBER,
    .limits = TAKES_READING_LIMITS,
    .run = run,
};
