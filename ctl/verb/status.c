/* tracedctl status: shows one session. */
#include "ctl/remote/session.h"
#include "ctl/view/listings.h"

static bool run(Invocation *invocation, GError **error) {
    bool as_json = false;
    const OptionGroup groups[] = { { cli_json_option, &as_json }, { NULL } };
    g_autoptr(Reply) reply = session_verb_call(invocation, PB__REQUEST__VERB__STATUS, groups, error);
    if (reply)
        print_status(reply->sessions[0], as_json);
    return reply;
}

const Verb verb_status = {
    .name = "status",
    .arguments = "NAME [--json]",
    .summary = "Show one session's processes, fill, loss and last trigger",
    .examples = "tracedctl status web\ntracedctl status alice:web --json",
    .min_operands = 1,
    .max_operands = 1,
    .shows_recorded_text = true,
    .run = run,
};
