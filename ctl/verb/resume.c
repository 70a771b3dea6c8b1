/* tracedctl resume: lets a paused session go on. */
#include "ctl/cli/arguments.h"
#include "ctl/remote/session.h"

static bool run(Invocation *invocation, GError **error) {
    g_autoptr(Reply) reply = session_verb_call(invocation, PB__REQUEST__VERB__RESUME, NULL, error);
    return reply;
}

const Verb verb_resume = {
    .name = "resume",
    .arguments = "NAME",
    .summary = "Go on with a paused session",
    .examples = "tracedctl start web --unit nginx --paused\ntracedctl resume web",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
