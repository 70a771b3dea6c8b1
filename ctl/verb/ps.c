/* tracedctl ps: lists the processes that can be traced. */
#include "ctl/cli/arguments.h"
#include "ctl/remote/connection.h"
#include "ctl/view/listings.h"

static bool run(Invocation *invocation, GError **error) {
    bool as_json = false;
    char **operands =
        cli_parse(invocation, (OptionGroup[]){ { cli_json_option, &as_json }, { NULL } }, error);
    if (!operands)
        return false;
    g_autoptr(Reply) reply = daemon_call_verb(PB__REQUEST__VERB__PROCESSES, NULL, error);
    if (reply)
        print_processes(reply, as_json);
    return reply;
}

const Verb verb_ps = {
    .name = "ps",
    .arguments = "[--json]",
    .summary = "List the processes that can be traced",
    .details =
        "A process is listed from its first trace macro on. Users see their own; administrators see all.",
    .examples = "tracedctl ps\ntracedctl ps --json",
    .shows_recorded_text = true,
    .run = run,
};
