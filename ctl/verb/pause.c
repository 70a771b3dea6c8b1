/* tracedctl pause */
#include "ctl/remote/session_verb.h"
#include "ctl/verb/verbs.h"

static int run(int argc, char **argv, GError **error) {
    return session_verb_run(&verb_pause, PB__REQUEST__VERB__PAUSE, argc, argv, error);
}

const Verb verb_pause = {
    .name = "pause",
    .arguments = "NAME",
    .summary = "Record no new spans until 'resume'; those that are open still get their ends",
    .examples = "tracedctl pause web",
    .run = run,
};
