/* tracedctl limits: lists the --max-NAME options that the verbs' own help leaves out. */
#include "ctl/view/limits.h"
#include "ctl/cli/arguments.h"

static bool run(Invocation *invocation, GError **error) {
    bool as_json = false;
    const OptionGroup groups[] = { { cli_json_option, &as_json }, { NULL } };
    char **operands = cli_parse(invocation, groups, error);
    if (!operands)
        return false;
    print_limits(as_json);
    return true;
}

const Verb verb_limits = {
    .name = "limits",
    .arguments = "[--json]",
    .summary = "List the limits that options can change, with their defaults",
    .details = "Give one to the verb, or to the daemon, whose message names it.",
    .examples = "tracedctl limits\n"
                "tracedctl export -o all.svg --max-flame-frames 100000",
    .run = run,
};
