/* tracedctl snapshots */
#include "ctl/cli/arguments.h"
#include "ctl/cli/table.h"
#include "ctl/remote/connection.h"
#include "ctl/view/flight.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/tables.h"

static const Option wait_option[] = {
    { "wait", 0, OPTION_FLAG, 0, NULL, "wait for the next snapshot, and show that alone" },
    { NULL },
};

static void print_json(const Reply *reply, const char *session) {
    Json *json = json_begin(false);
    json_open_array(json, "snapshots");
    for (size_t i = 0; i < reply->n_snapshots; i++) {
        json_open_object(json, NULL);
        snapshot_put_json(json, reply->snapshots[i], session);
        json_close_object(json);
    }
    json_close_array(json);
    json_end(json);
}

static void print_text(const Reply *reply, const char *session) {
    static const Column columns[] = {
        { "snapshot", COLUMN_NUMBER },
        { "time", COLUMN_NUMBER },
        { "size", COLUMN_NUMBER },
        { "reason", COLUMN_TEXT },
        { NULL },
    };
    g_autoptr(Table) table = table_new(columns);
    for (size_t i = 0; i < reply->n_snapshots; i++) {
        const Pb__Snapshot *snapshot = reply->snapshots[i];
        g_autofree char *source = snapshot_source(snapshot, session),
                        *time = wall_time_text(snapshot->wall_ns);
        table_add(table, STYLE_PLAIN, source);
        table_add(table, STYLE_PLAIN, time);
        table_add(table, STYLE_PLAIN, format_size(snapshot->n_bytes).text);
        table_add(table, STYLE_PLAIN, snapshot->reason);
    }
    table_print(table);
}

static bool run(Invocation *invocation, GError **error) {
    bool as_json = false, waits = false;
    const OptionGroup groups[] = { { wait_option, &waits }, { cli_json_option, &as_json }, { NULL } };
    char **operands = cli_parse(invocation, groups, error);
    if (!operands)
        return false;

    Pb__Request request = request_new(PB__REQUEST__VERB__SNAPSHOTS, operands[0]);
    PB_SET(&request, wait, waits);
    g_autoptr(Reply) reply = daemon_call(&request, -1, error);
    if (!reply)
        return false;
    if (as_json)
        print_json(reply, operands[0]);
    else if (reply->n_snapshots > 0)
        print_text(reply, operands[0]);
    else
        cli_say("session '%s' has no snapshots; a trigger or 'tracedctl snapshot' takes one", operands[0]);
    return true;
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
    .run = run,
};
