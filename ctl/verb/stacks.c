/* tracedctl stacks: shows where every thread of a running process is. */
#include "ctl/cli/arguments.h"
#include "ctl/record/thread_stacks.h"

static bool run(Invocation *invocation, GError **error) {
    g_auto(SessionSpec) typed = { 0 };
    g_auto(SessionSpec) selection = { 0 };
    g_autoptr(GPtrArray) given = g_ptr_array_new_with_free_func(g_free);
    bool as_json = false;
    const OptionGroup groups[] = { { session_selection_options, &typed, given },
                                   { cli_json_option, &as_json },
                                   { NULL } };
    char **operands = cli_parse(invocation, groups, error);
    if (!operands)
        return false;
    session_pairs_add_target(given, operands[0]);
    if (!session_spec_parse(&selection, (char **)given->pdata, given->len, error))
        return false;

    g_autoptr(ThreadStacks) stacks = thread_stacks_take(&selection, error);
    if (!stacks)
        return false;
    if (as_json)
        thread_stacks_print_json(stacks);
    else
        thread_stacks_print(stacks, stdout);
    fflush(stdout);
    thread_stacks_say_warnings(stacks);
    return true;
}

const Verb verb_stacks = {
    .name = "stacks",
    .arguments = "(PID | UNIT) [OPTION...]",
    .summary = "Show where every thread of a running process is now",
    .details =
        "It prints each thread's state and stack, with Python's functions and lines, for the process and its\n"
        "descendants. Equal stacks are grouped, and the rarest come first. The process is not stopped.",
    .examples = "tracedctl stacks 4242\n"
                "tracedctl stacks gunicorn --json\n"
                "tracedctl stacks --name redis-server",
    .max_operands = 1,
    .run = run,
};
