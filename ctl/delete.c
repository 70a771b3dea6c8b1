/* tracedctl delete */
#include "ctl/session_verb.h"
#include "ctl/verbs.h"

static int run(int argc, char **argv, GError **error) {
    return session_verb_run(&verb_delete, PB__REQUEST__VERB__DELETE, argc, argv, error);
}

const Verb verb_delete = {
    .name = "delete",
    .arguments = "NAME",
    .summary = "End a session and remove what it holds",
    .examples = "tracedctl delete web\ntracedctl delete alice:web",
    .run = run,
};
