/* tracedctl stop */
#include "ctl/remote/session_verb.h"
#include "ctl/verb/verbs.h"
#include "ctl/view/session.h"

static int run(int argc, char **argv, GError **error) {
    g_autoptr(Reply) reply = session_verb_call(&verb_stop, PB__REQUEST__VERB__STOP, NULL, argc, argv, error);
    if (!reply)
        return EXIT_FAILURE;
    const Pb__SessionStatus *status = reply->sessions[0];
    session_say_outcome(status, NULL);
    if (status->failed)
        fail(error, "the session had stopped early: %s", status->stop_reason);
    return EXIT_SUCCESS;
}

const Verb verb_stop = {
    .name = "stop",
    .arguments = "NAME",
    .summary = "Stop a session; it stays readable until it is deleted",
    .examples = "tracedctl stop web && tracedctl report web",
    .run = run,
};
