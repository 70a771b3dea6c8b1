/* tracedctl pause: makes a session record no new spans. */
#include "ctl/cli/arguments.h"
#include "ctl/remote/session.h"

static bool run(Invocation *invocation, GError **error) {
    g_autoptr(Reply) reply = session_verb_call(invocation, PB__REQUEST__VERB__PAUSE, NULL, error);
    return reply;
}

const Verb verb_pause = {
    .name = "pause",
    .arguments = "NAME",
    .summary = "Record no new spans until 'resume'; those that are open still get their ends",
    .examples = "tracedctl pause web",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
