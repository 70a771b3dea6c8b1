#include "ctl/view/flight.h"

#include "ctl/cli/cli.h"
#include "ctl/remote/connection.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/config/rule.h"

#define MAX_LISTED 10
#define N_LOOKS 10
#define LOOK_INTERVAL_US (50 * G_TIME_SPAN_MILLISECOND)

char *wall_time_text(int64_t wall_ns) {
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(wall_ns / NS_PER_S);
    return g_date_time_format(time, "%F %T");
}

char *snapshot_source(const Pb__Snapshot *snapshot, const char *session) {
    const char *colon = strchr(session, ':');
    return g_strdup_printf("%.*s%s", colon ? (int)(colon + 1 - session) : 0, session, snapshot->source);
}

void snapshot_put_json(Json *json, const Pb__Snapshot *snapshot, const char *session) {
    g_autofree char *source = snapshot_source(snapshot, session);
    json_text(json, "source", source);
    json_uint(json, "number", snapshot->number);
    json_text(json, "reason", snapshot->reason);
    json_int(json, "unix_ns", snapshot->wall_ns);
    json_uint(json, "bytes", snapshot->n_bytes);
}

void flight_put_json(Json *json, const Pb__SessionStatus *status) {
    json_uint(json, "overwritten_events", status->n_overwritten);
    json_uint(json, "fired", status->n_fired);
    json_uint(json, "suppressed", status->n_suppressed);
    json_text(json, "last_trigger", status->last_trigger);
    if (status->last_trigger)
        json_int(json, "last_trigger_unix_ns", status->last_trigger_wall_ns);
    json_open_array(json, "triggers");
    for (size_t i = 0; i < status->n_rules; i++) {
        json_open_object(json, NULL);
        json_text(json, "rule", status->rules[i]->text);
        json_uint(json, "fired", status->rules[i]->n_fired);
        json_uint(json, "suppressed", status->rules[i]->n_suppressed);
        json_text(json, "warning", status->rules[i]->warning);
        json_close_object(json);
    }
    json_close_array(json);
}

void flight_say_outcome(const Pb__SessionStatus *status) {
    if (status->n_overwritten)
        cli_say("--keep let %s older events go", format_count(status->n_overwritten).text);
    for (size_t i = 0; i < MIN(status->n_snapshots, MAX_LISTED); i++)
        cli_say("snapshot %s: %s", status->snapshots[i]->source, status->snapshots[i]->reason);
    if (status->n_snapshots > MAX_LISTED)
        cli_say("and %zu more snapshots, up to %s", status->n_snapshots - MAX_LISTED,
                status->snapshots[status->n_snapshots - 1]->source);
    if (status->n_suppressed)
        cli_say("firings suppressed by --cooldown or a cap: %s", format_count(status->n_suppressed).text);
    for (size_t i = 0; status->n_fired == 0 && i < status->n_options; i++)
        if (g_str_has_prefix(status->options[i], "trigger="))
            return cli_say("no trigger fired");
}

static bool is_in_doubt(const Pb__SessionStatus *status) {
    for (size_t i = 0; status->state == PB__SESSION_STATUS__STATE__RUNNING && status->n_live_processes > 0 &&
                       i < status->n_rules;
         i++) {
        g_auto(Rule) rule = { 0 };
        if (status->rules[i]->warning ||
            (status->n_events == 0 && rule_parse(&rule, status->rules[i]->text, NULL) && rule.name))
            return true;
    }
    return false;
}

void flight_say_unseen_names(const char *session, const Pb__SessionStatus *status) {
    g_autoptr(Reply) reply = NULL;
    for (int i = 0; status && i < N_LOOKS && is_in_doubt(status); i++) {
        g_usleep(LOOK_INTERVAL_US);
        Pb__Request request = request_new(PB__REQUEST__VERB__STATUS, session);
        reply_free(reply);
        reply = daemon_call(&request, -1, NULL);
        status = reply ? reply->sessions[0] : NULL;
    }
    for (size_t i = 0; status && i < status->n_rules; i++)
        if (status->rules[i]->warning)
            cli_say("warning: %s", status->rules[i]->warning);
}
