/* tracedctl list */
#include "ctl/cli/arguments.h"
#include "ctl/cli/table.h"
#include "ctl/remote/connection.h"
#include "ctl/view/session.h"
#include "daemon/lib/base/units.h"

static void print_json(const Reply *reply) {
    Json *json = json_begin(false);
    json_open_array(json, "sessions");
    for (size_t i = 0; i < reply->n_sessions; i++) {
        json_open_object(json, NULL);
        session_put_json(json, reply->sessions[i]);
        json_close_object(json);
    }
    json_close_array(json);
    json_end(json);
}

static void print_table(const Reply *reply) {
    static const Column columns[] = {
        { "session", COLUMN_TEXT },        { "state", COLUMN_TEXT },
        { "processes", COLUMN_NUMBER, 1 }, { "events", COLUMN_NUMBER },
        { "lost", COLUMN_NUMBER },         { "size", COLUMN_NUMBER },
        { "options", COLUMN_TEXT, 2 },     { NULL },
    };
    g_autoptr(Table) table = table_new(columns);
    for (size_t i = 0; i < reply->n_sessions; i++) {
        const Pb__SessionStatus *status = reply->sessions[i];
        g_autofree char *name = session_full_name(status), *options = session_options_text(status);
        table_add(table, STYLE_PLAIN, name);
        table_add(table, STYLE_PLAIN, status->failed ? "failed" : session_state_name(status));
        table_addf(table, STYLE_PLAIN, "%u", status->n_processes);
        table_add(table, STYLE_PLAIN, format_count(status->n_events).text);
        table_add(table, STYLE_PLAIN, format_count(status->n_lost).text);
        table_add(table, STYLE_PLAIN, format_size(status->n_bytes).text);
        table_add(table, STYLE_PLAIN, options);
    }
    table_print(table);
}

static bool run(Invocation *invocation, GError **error) {
    bool as_json = false;
    char **operands =
        cli_parse(invocation, (OptionGroup[]){ { cli_json_option, &as_json }, { NULL } }, error);
    if (!operands)
        return false;
    Pb__Request request = request_new(PB__REQUEST__VERB__LIST, NULL);
    g_autoptr(Reply) reply = daemon_call(&request, -1, error);
    if (!reply)
        return false;

    if (as_json)
        print_json(reply);
    else if (reply->n_sessions > 0)
        print_table(reply);
    else
        cli_say("there are no sessions; 'tracedctl start' makes one");
    return true;
}

const Verb verb_list = {
    .name = "list",
    .arguments = "[--json]",
    .summary = "List the sessions",
    .examples = "tracedctl list\ntracedctl list --json",
    .run = run,
};
