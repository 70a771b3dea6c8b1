#include "ctl/view/session.h"

#include <inttypes.h>
#include <pwd.h>
#include <unistd.h>

#include "ctl/cli/cli.h"
#include "ctl/cli/table.h"
#include "ctl/remote/connection.h"
#include "ctl/view/flight.h"
#include "daemon/lib/base/units.h"

char *user_name(uid_t uid) {
    const struct passwd *entry = getpwuid(uid);
    return entry ? g_strdup(entry->pw_name) : g_strdup_printf("%u", uid);
}

char *session_full_name(const Pb__SessionStatus *status) {
    g_autofree char *owner = status->owner == geteuid() ? NULL : user_name(status->owner);
    return owner ? g_strconcat(owner, ":", status->name, NULL) : g_strdup(status->name);
}

const char *session_state_name(const Pb__SessionStatus *status) {
    static const char *const names[] = { "waiting", "running", "paused", "stopped" };
    return (size_t)status->state < G_N_ELEMENTS(names) ? names[status->state] : "unknown";
}

char *session_options_text(const Pb__SessionStatus *status) {
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < status->n_options; i++) {
        g_auto(GStrv) pair = g_strsplit(status->options[i], "=", 2);
        const Option *option = pair[0] ? session_option_find(pair[0]) : NULL;
        bool is_bare = option && option->type == OPTION_FLAG && g_strcmp0(pair[1], "yes") == 0;
        if (pair[0] && pair[1] && g_str_equal(pair[0], "trigger")) {
            g_autofree char *rule = pair[1];
            pair[1] = g_shell_quote(rule);
        }
        g_string_append_printf(text, "%s--%s%s%s", i ? " " : "", pair[0] ?: "", is_bare ? "" : " ",
                               is_bare || !pair[0] ? "" : pair[1] ?: "");
    }
    return g_string_free(text, false);
}

static void put_texts(Json *json, const char *key, char **texts, size_t n) {
    json_open_array(json, key);
    for (size_t i = 0; i < n; i++)
        json_text(json, NULL, texts[i]);
    json_close_array(json);
}

void session_put_json(Json *json, const Pb__SessionStatus *status) {
    g_autofree char *user = user_name(status->owner);
    json_text(json, "name", status->name);
    json_text(json, "user", user);
    json_uint(json, "uid", status->owner);
    json_text(json, "state", session_state_name(status));
    json_text(json, "stop_reason", status->stop_reason);
    json_bool(json, "failed", status->failed);
    json_bool(json, "configured", status->configured);
    json_int(json, "started_unix_ns", status->started_wall_ns);
    json_uint(json, "events", status->n_events);
    json_uint(json, "lost_events", status->n_lost);
    json_uint(json, "bytes", status->n_bytes);
    json_uint(json, "max_bytes", status->max_bytes);
    json_uint(json, "processes_seen", status->n_processes);
    json_text(json, "kernel_sources", status->kernel_sources);
    flight_put_json(json, status);
    put_texts(json, "options", status->options, status->n_options);
    put_texts(json, "warnings", status->remarks, status->n_remarks);
}

static int compare_pids(const void *left, const void *right) {
    int64_t a = (*(Pb__ProcessStatus *const *)left)->process->pid,
            b = (*(Pb__ProcessStatus *const *)right)->process->pid;
    return (a > b) - (a < b);
}

static void sort_by_pid(Pb__ProcessStatus **processes, size_t n) {
    if (n > 1)
        qsort(processes, n, sizeof(*processes), compare_pids);
}

void processes_put_json(Json *json, Pb__ProcessStatus **processes, size_t n) {
    sort_by_pid(processes, n);
    json_open_array(json, "processes");
    for (size_t i = 0; i < n; i++) {
        const Pb__Process *process = processes[i]->process;
        json_open_object(json, NULL);
        json_int(json, "pid", process->pid);
        json_int(json, "inner_pid", process->inner_pid);
        json_uint(json, "uid", process->uid);
        json_text(json, "name", process->name);
        json_text(json, "unit", *process->unit ? process->unit : NULL);
        json_text(json, "user_unit", *process->user_unit ? process->user_unit : NULL);
        json_text(json, "clock", process->clock);
        json_uint(json, "threads", processes[i]->n_threads);
        put_texts(json, "command", process->command, process->n_command);
        put_texts(json, "sessions", processes[i]->sessions, processes[i]->n_sessions);
        if (processes[i]->has_n_events) {
            json_uint(json, "events", processes[i]->n_events);
            json_uint(json, "lost_events", processes[i]->n_lost);
        }
        json_close_object(json);
    }
    json_close_array(json);
}

static void add_joined(Table *table, const char *separator, char **texts, size_t n) {
    g_autoptr(GString) joined = g_string_new(NULL);
    for (size_t i = 0; i < n; i++)
        g_string_append_printf(joined, "%s%s", i ? separator : "", texts[i]);
    table_add(table, STYLE_PLAIN, joined->str);
}

void processes_print(Pb__ProcessStatus **processes, size_t n) {
    static const Column columns[] = {
        { "pid", COLUMN_NUMBER },
        { "inner pid", COLUMN_NUMBER, 2 },
        { "user", COLUMN_TEXT, 1 },
        { "name", COLUMN_TEXT },
        { "unit", COLUMN_TEXT },
        { "threads", COLUMN_NUMBER, 3 },
        { "events", COLUMN_NUMBER },
        { "lost", COLUMN_NUMBER },
        { "sessions", COLUMN_TEXT },
        { "command", COLUMN_TEXT, 4 },
        { NULL },
    };
    sort_by_pid(processes, n);
    g_autoptr(Table) table = table_new(columns);
    for (size_t i = 0; i < n; i++) {
        const Pb__ProcessStatus *status = processes[i];
        const Pb__Process *process = status->process;
        g_autofree char *user = user_name(process->uid);
        g_autofree char *inner_pid = g_strdup_printf("%" PRId64, process->inner_pid);
        table_addf(table, STYLE_PLAIN, "%" PRId64, process->pid);
        table_add(table, STYLE_PLAIN, process->inner_pid != process->pid ? inner_pid : "");
        table_add(table, STYLE_PLAIN, user);
        table_add(table, STYLE_PLAIN, process->name);
        table_add(table, STYLE_PLAIN, *process->user_unit ? process->user_unit : process->unit);
        table_addf(table, STYLE_PLAIN, "%u", status->n_threads);
        table_add(table, STYLE_PLAIN, status->has_n_events ? format_count(status->n_events).text : "");
        table_add(table, STYLE_PLAIN, status->has_n_events ? format_count(status->n_lost).text : "");
        add_joined(table, ",", status->sessions, status->n_sessions);
        add_joined(table, " ", process->command, process->n_command);
    }
    table_print(table);
}

void session_say_outcome(const Pb__SessionStatus *status, const char *where) {
    for (size_t i = 0; i < status->n_remarks; i++)
        cli_say("warning: %s", status->remarks[i]);
    if (status->stop_reason && g_str_has_prefix(status->stop_reason, "it reached") &&
        !strstr(status->stop_reason, "--duration"))
        cli_say("the recording stopped because %s", status->stop_reason);
    cli_say("kept %s event%s of %u process%s%s%s; lost %s", format_count(status->n_events).text,
            status->n_events == 1 ? "" : "s", status->n_processes, status->n_processes == 1 ? "" : "es",
            where ? " in " : "", where ?: "", status->n_lost ? format_count(status->n_lost).text : "none");
    flight_say_outcome(status);
    if (status->n_lost && status->kernel_sources)
        cli_say("the kernel cannot wait for room; probe fewer or less busy functions, or sample less often");
    if (status->n_lost && (!status->kernel_sources || status->n_live_processes > 0))
        cli_say(
            "to lose fewer, try --lossless, a larger --ring-size (up to 256M), or a narrower --category or --filter");
}

void session_say_if_restricted(const Pb__SessionStatus *status, const SessionSpec *spec) {
    if (status->n_live_processes > 0 || !spec->units)
        return;
    Pb__Request request = request_new(PB__REQUEST__VERB__INFO, NULL);
    g_autoptr(Reply) reply = daemon_call(&request, -1, NULL);
    if (reply && reply->info && !reply->info->caller_is_administrator)
        cli_say("warning: you may trace only your own processes; a service that runs as another user takes "
                "root or the group tracedctl");
}

void session_say_why_empty(const Pb__SessionStatus *status, const SessionSpec *spec,
                           const char *if_no_process) {
    const char *cause = "the program reached no trace macro while it was recorded";
    if (status->n_processes == 0)
        cause = spec->delay_ns ? "nothing was traced after --delay had passed" : if_no_process;
    else if (spec->categories || spec->filters)
        cause = "nothing matched --category or --filter, which must match a whole name, as 'db_.*' does";
    else if (spec->paused)
        cause = "the session was --paused, and nothing resumed it";
    if (status->n_remarks == 0)
        cli_say("no events, most likely because %s", cause);
}
