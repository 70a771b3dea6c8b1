/* tracedctl list: lists the sessions. */
#include "ctl/cli/arguments.h"
#include "ctl/remote/connection.h"
#include "ctl/view/listings.h"

static bool run(Invocation *invocation, GError **error) {
    bool as_json = false;
    char **operands =
        cli_parse(invocation, (OptionGroup[]){ { cli_json_option, &as_json }, { NULL } }, error);
    if (!operands)
        return false;
    g_autoptr(Reply) reply = daemon_call_verb(PB__REQUEST__VERB__LIST, NULL, error);
    if (reply)
        print_sessions(reply, as_json);
    return reply;
}

const Verb verb_list = {
    .name = "list",
    .arguments = "[--json]",
    .summary = "List the sessions",
    .examples = "tracedctl list\ntracedctl list --json",
    .shows_recorded_text = true,
    .run = run,
};
