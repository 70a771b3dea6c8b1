/* tracedctl clear: throws away what a session holds. */
#include "ctl/cli/arguments.h"
#include "ctl/remote/session.h"

static bool run(Invocation *invocation, GError **error) {
    g_autoptr(Reply) reply = session_verb_call(invocation, PB__REQUEST__VERB__CLEAR, NULL, error);
    return reply;
}

const Verb verb_clear = {
    .name = "clear",
    .arguments = "NAME",
    .summary = "Throw away what a session holds; a running one goes on",
    .examples = "tracedctl clear web",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
