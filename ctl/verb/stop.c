/* tracedctl stop: stops a session. */
#include "ctl/cli/arguments.h"
#include "ctl/remote/session.h"
#include "ctl/view/session.h"

static bool run(Invocation *invocation, GError **error) {
    g_autoptr(Reply) reply = session_verb_call(invocation, PB__REQUEST__VERB__STOP, NULL, error);
    if (!reply)
        return false;
    const Pb__SessionStatus *status = reply->sessions[0];
    session_say_outcome(status, NULL);
    return !status->failed || fail(error, "the session had stopped early: %s", status->stop_reason);
}

const Verb verb_stop = {
    .name = "stop",
    .arguments = "NAME",
    .summary = "Stop a session; it stays readable until it is deleted",
    .examples = "tracedctl stop web && tracedctl report web",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
