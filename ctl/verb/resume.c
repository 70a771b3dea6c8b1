/* tracedctl resume */
#include "ctl/remote/session_verb.h"
#include "ctl/verb/verbs.h"

static int run(int argc, char **argv, GError **error) {
    return session_verb_run(&verb_resume, PB__REQUEST__VERB__RESUME, argc, argv, error);
}

const Verb verb_resume = {
    .name = "resume",
    .arguments = "NAME",
    .summary = "Go on with a paused session",
    .examples = "tracedctl start web --unit nginx --paused\ntracedctl resume web",
    .run = run,
};
