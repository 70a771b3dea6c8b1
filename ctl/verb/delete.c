/* tracedctl delete: ends a session and removes it, or removes a snapshot. */
#include "ctl/cli/arguments.h"
#include "ctl/remote/connection.h"
#include "daemon/lib/capture/tables.h"

static const Option snapshots_option[] = {
    { "snapshots", 0, OPTION_FLAG, 0, NULL, "remove its snapshots too, even if the session is gone" },
    { NULL },
};

static bool run(Invocation *invocation, GError **error) {
    bool with_snapshots = false;
    const OptionGroup groups[] = { { snapshots_option, &with_snapshots }, { NULL } };
    char **operands = cli_parse(invocation, groups, error);
    if (!operands)
        return false;

    Pb__Request request = request_new(PB__REQUEST__VERB__DELETE, operands[0]);
    PB_SET(&request, with_snapshots, with_snapshots);
    g_autoptr(Reply) reply = daemon_call(&request, -1, error);
    return reply;
}

const Verb verb_delete = {
    .name = "delete",
    .arguments = "(NAME [--snapshots] | NAME@N)",
    .summary = "End a session and remove what it holds, or remove one snapshot",
    .details = "A session's snapshots stay, unless --snapshots is given; 'tracedctl snapshots' lists them.",
    .examples = "tracedctl delete web\ntracedctl delete web@3\ntracedctl delete alice:web --snapshots",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
