/* tracedctl status */
#include <stdio.h>

#include "ctl/cli/arguments.h"
#include "ctl/remote/session_verb.h"
#include "ctl/view/flight.h"
#include "ctl/view/session.h"
#include "daemon/lib/base/units.h"

G_GNUC_PRINTF(2, 3) static void print_line(const char *label, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *printable = text_printable(text);
    printf("%-10s %s\n", label, printable);
}

static void print_triggers(const Pb__SessionStatus *status) {
    if (status->n_rules + status->n_fired + status->n_suppressed > 0)
        print_line("triggers", "%s fired, %s suppressed", format_count(status->n_fired).text,
                   format_count(status->n_suppressed).text);
    g_autofree char *when = wall_time_text(status->last_trigger_wall_ns);
    if (status->last_trigger)
        print_line("last", "%s  %s", when, status->last_trigger);
    if (status->n_snapshots > 0)
        print_line("snapshots", "%zu; the newest is %s", status->n_snapshots,
                   status->snapshots[status->n_snapshots - 1]->source);
    for (size_t i = 0; i < status->n_rules; i++)
        if (status->rules[i]->warning)
            print_line("warning", "%s", status->rules[i]->warning);
}

static void print_text(const Pb__SessionStatus *status) {
    g_autofree char *name = session_full_name(status), *options = session_options_text(status);
    g_autofree char *started_text = wall_time_text(status->started_wall_ns);
    print_line("session", "%s%s", name, status->configured ? " (from its configuration file)" : "");
    print_line("state", "%s%s%s", session_state_name(status), status->stop_reason ? ": " : "",
               status->stop_reason ?: "");
    print_line("options", "%s", options);
    if (status->kernel_sources)
        print_line("kernel", "%s", status->kernel_sources);
    print_line("started", "%s", started_text);
    print_line("events", "%s kept, %s lost", format_count(status->n_events).text,
               format_count(status->n_lost).text);
    if (status->n_overwritten)
        print_line("", "%s older ones overwritten", format_count(status->n_overwritten).text);
    if (status->max_bytes)
        print_line("fill", "%s of %s (%.0f%%)", format_size(status->n_bytes).text,
                   format_size(status->max_bytes).text,
                   100.0 * (double)status->n_bytes / (double)status->max_bytes);
    else
        print_line("fill", "%s", format_size(status->n_bytes).text);
    print_line("processes", "%zu now%s, %u in all", status->n_live_processes,
               status->kernel_sources ? " with libtraced" : "", status->n_processes);
    print_triggers(status);
    for (size_t i = 0; i < status->n_remarks; i++)
        print_line("warning", "%s", status->remarks[i]);

    if (status->n_live_processes > 0) {
        putchar('\n');
        processes_print(status->live_processes, status->n_live_processes);
    }
}

static bool run(Invocation *invocation, GError **error) {
    bool as_json = false;
    const OptionGroup groups[] = { { cli_json_option, &as_json }, { NULL } };
    g_autoptr(Reply) reply = session_verb_call(invocation, PB__REQUEST__VERB__STATUS, groups, error);
    if (!reply)
        return false;

    const Pb__SessionStatus *status = reply->sessions[0];
    if (!as_json) {
        print_text(status);
        return true;
    }
    Json *json = json_begin(false);
    session_put_json(json, status);
    processes_put_json(json, status->live_processes, status->n_live_processes);
    json_end(json);
    return true;
}

const Verb verb_status = {
    .name = "status",
    .arguments = "NAME [--json]",
    .summary = "Show one session's processes, fill, loss and last trigger",
    .examples = "tracedctl status web\ntracedctl status alice:web --json",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
