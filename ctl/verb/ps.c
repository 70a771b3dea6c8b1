/* tracedctl ps */
#include "ctl/cli/arguments.h"
#include "ctl/remote/connection.h"
#include "ctl/view/session.h"

static bool run(Invocation *invocation, GError **error) {
    bool as_json = false;
    char **operands =
        cli_parse(invocation, (OptionGroup[]){ { cli_json_option, &as_json }, { NULL } }, error);
    if (!operands)
        return false;
    Pb__Request request = request_new(PB__REQUEST__VERB__PROCESSES, NULL);
    g_autoptr(Reply) reply = daemon_call(&request, -1, error);
    if (!reply)
        return false;

    if (as_json) {
        Json *json = json_begin(false);
        processes_put_json(json, reply->processes, reply->n_processes);
        json_end(json);
    } else if (reply->n_processes > 0) {
        processes_print(reply->processes, reply->n_processes);
    } else {
        cli_say("no process of yours has reached a trace macro since the daemon started");
    }
    return true;
}

const Verb verb_ps = {
    .name = "ps",
    .arguments = "[--json]",
    .summary = "List the processes that can be traced",
    .details =
        "A process is listed from its first trace macro on. Users see their own; administrators see all.",
    .examples = "tracedctl ps\ntracedctl ps --json",
    .run = run,
};
