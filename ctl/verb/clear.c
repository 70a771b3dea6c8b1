/* tracedctl clear */
#include "ctl/remote/session_verb.h"
#include "ctl/verb/verbs.h"

static int run(int argc, char **argv, GError **error) {
    return session_verb_run(&verb_clear, PB__REQUEST__VERB__CLEAR, argc, argv, error);
}

const Verb verb_clear = {
    .name = "clear",
    .arguments = "NAME",
    .summary = "Throw away what a session holds; a running one goes on",
    .examples = "tracedctl clear web",
    .run = run,
};
