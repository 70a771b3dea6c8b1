/* tracedctl start */
#include "ctl/connection.h"
#include "ctl/verbs.h"
#include "ctl/view/flight.h"
#include "ctl/view/session.h"
#include "daemon/capture/units.h"

static char *describe_limit(const Pb__SessionStatus *status, const Keep *keep) {
    ShortText size = format_size(status->max_bytes);
    if (keep->ns)
        return g_strdup_printf("it holds the last %s, in at most %s", format_duration(keep->ns).text,
                               size.text);
    if (keep->bytes)
        return g_strdup_printf("it holds the last %s", size.text);
    return status->max_bytes ? g_strdup_printf("it stops at %s (--stop-at-size)", size.text)
                             : g_strdup("it has no size limit of its own");
}

static void say_started(const Pb__SessionStatus *status, const Keep *keep) {
    g_autofree char *limit = describe_limit(status, keep);
    cli_say("session %s is %s, with %zu process%s so far; %s", status->name, session_state_name(status),
            status->n_live_processes, status->n_live_processes == 1 ? "" : "es", limit);
    for (size_t i = 0; i < status->n_remarks; i++)
        cli_say("warning: %s", status->remarks[i]);
}

static int run(int argc, char **argv, GError **error) {
    g_auto(SessionSpec) typed = { 0 };
    g_auto(SessionSpec) checked = { 0 };
    g_autoptr(GPtrArray) given = g_ptr_array_new_with_free_func(g_free);
    const OptionGroup groups[] = { { session_selection_options, &typed, given },
                                   { session_options, &typed, given },
                                   { NULL } };
    char **operands = cli_parse(&verb_start, argc, argv, groups, error);
    session_pairs_imply_keep(given);
    if (!operands || !cli_expect_operands(&verb_start, operands, 1, 1, error) ||
        !session_name_check(strchr(operands[0], ':') ? strchr(operands[0], ':') + 1 : operands[0], error) ||
        !session_spec_parse(&checked, (char **)given->pdata, given->len, error))
        return EXIT_USAGE;

    Pb__Request request = request_new(PB__REQUEST__VERB__START, operands[0]);
    request.n_options = given->len;
    request.options = (char **)given->pdata;
    g_autoptr(Reply) reply = daemon_call(&request, -1, error);
    if (!reply)
        return EXIT_FAILURE;
    say_started(reply->sessions[0], &checked.keep);
    flight_say_unseen_names(operands[0], reply->sessions[0]);
    return EXIT_SUCCESS;
}

const Verb verb_start = {
    .name = "start",
    .arguments = "NAME (--pid PID | --unit UNIT | --all) [OPTION...]",
    .summary = "Start a session on running programs, and on those that start later",
    .details =
        "The session runs in the daemon until it is stopped. It stops by itself at 1 GiB, unless --stop-at-size says\n"
        "otherwise. Sessions may overlap, each with its own filters. With --keep it is a flight recorder, which holds\n"
        "the recent past in fixed memory; --trigger implies that. 'tracedctl triggers --help' lists the rules.",
    .examples = "tracedctl start web --unit nginx\n"
                "tracedctl start db --pid 4242 --category db --duration 30s\n"
                "tracedctl start web --unit nginx --keep 30s --trigger 'slow:request>50ms' --trigger crash\n"
                "tracedctl start workers --name 'worker-*' --paused",
    .run = run,
};
