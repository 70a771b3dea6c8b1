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
    if (waits && !operands[0])
        return fail_usage(error, "--wait needs the name of a session");

    Pb__Request request = request_new(PB__REQUEST__VERB__SNAPSHOTS, operands[0]);
    PB_SET(&request, wait, waits);
    g_autoptr(Reply) reply = daemon_call(&request, -1, error);
    if (reply)
        print_snapshots(reply, operands[0], as_json);
    return reply;
}

const Verb verb_snapshots = {
    .name = "snapshots",
    .arguments = "[NAME] [--wait] [--json]",
    .summary = "List the stored snapshots, or wait for a session's next",
    .details =
        "With no NAME it lists all, also those of sessions that were deleted. Every verb takes a snapshot as a\n"
        "source: NAME@N, or NAME@last. 'tracedctl delete NAME@N' removes one.",
    .examples = "tracedctl snapshots\n"
                "tracedctl snapshots web --wait && tracedctl explain web@last request",
    .max_operands = 1,
    .shows_recorded_text = true,
    .run = run,
};
