/* tracedctl snapshots: lists stored snapshots. */
#include "ctl/cli/arguments.h"
#include "ctl/remote/connection.h"
#include "ctl/view/listings.h"
#include "daemon/lib/capture/tables.h"

static const Option wait_option[] = {
    { "wait", 0, OPTION_FLAG, 0, NULL, "wait for the next snapshot, and show that alone" },
    { NULL },
};

static bool run(Invocation *invocation, GError **error) {
    bool as_json = false, waits = false;
    const OptionGroup groups[] = { { wait_option, &waits }, { cli_json_option, &as_json }, { NULL } };
    char **operands = cli_parse(invocation, groups, error);
    if (!operands)
        return false;

    Pb__Request request = request_new(PB__REQUEST__VERB__SNAPSHOTS, operands[0]);
    PB_SET(&request, wait, waits);
    g_autoptr(Reply) reply = daemon_call(&request, -1, error);
    if (reply)
        print_snapshots(reply, operands[0], as_json);
    return reply;
}

const Verb verb_snapshots = {
    .name = "snapshots",
    .arguments = "NAME [--wait] [--json]",
    .summary = "List a session's snapshots, or wait for the next",
    .details = "Snapshots outlast their session. Every verb takes one as a source: NAME@N, or NAME@last.",
    .examples = "tracedctl snapshots web\n"
                "tracedctl snapshots web --wait && tracedctl explain web@last request",
    .min_operands = 1,
    .max_operands = 1,
    .shows_recorded_text = true,
    .run = run,
};
