/* tracedctl daemon: checks the options, and becomes the daemon. */
#include <errno.h>
#include <unistd.h>

#include "ctl/cli/arguments.h"
#include "ctl/cli/installation.h"
#include "daemon/lib/config/daemon_settings.h"

static bool run(Invocation *invocation, GError **error) {
    g_auto(DaemonSettings) settings = daemon_settings_default();
    g_autoptr(GPtrArray) given = g_ptr_array_new_with_free_func(g_free);
    const OptionGroup groups[] = { { daemon_options, &settings, given },
                                   { quota_options, &settings, given },
                                   { NULL } };
    char **operands = cli_parse(invocation, groups, error);
    if (!operands)
        return false;
    char *program = installation_daemon(error);
    if (!program)
        return false;

    g_autoptr(GPtrArray) command = g_ptr_array_new_null_terminated(0, g_free, true);
    g_ptr_array_add(command, program);
    cli_add_flags(command, given);
    cli_add_flags(command, cli_limits_for_daemon());
    execv(program, (char **)command->pdata);
    return fail_errno(error, errno, "cannot run %s", program);
}

const Verb verb_daemon = {
    .name = "daemon",
    .arguments = "[OPTION...]",
    .summary = "Run the daemon in the foreground, for containers and tests",
    .details =
        "SIGHUP reads the configuration again. SIGTERM ends it; its sessions go on when it is next started with\n"
        "the same state folder.",
    .examples = "tracedctl daemon\n"
                "TRACED_SOCKET=$PWD/traced.sock tracedctl daemon --state-dir state",
    .common_options = "socket state-dir config-dir",
    .limits = TAKES_DAEMON_LIMITS,
    .run = run,
};
