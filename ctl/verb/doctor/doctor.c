/* tracedctl doctor: runs the checks of ctl/doctor/, and prints what they found and what to do about it. */
#include <stdio.h>

#include "ctl/cli/arguments.h"
#include "ctl/cli/json.h"
#include "ctl/cli/terminal.h"
#include "ctl/verb/doctor/checks.h"
#include "daemon/lib/base/printable.h"

typedef struct Finding {
    const char *topic;
    Health health;
    char *text, *advice;
} Finding;

static void (*const checks[])(Checkup *) = {
    check_socket,   check_permissions, check_versions, check_limits,
    check_io_uring, check_clock,       check_perf,     check_process,
};

static const char *const health_names[] = { "ok", "warning", "problem" };
static const Style health_styles[] = { STYLE_GREEN, STYLE_YELLOW, STYLE_RED };

static void finding_free(void *context) {
    g_autofree Finding *finding = context;
    g_free(finding->text);
    g_free(finding->advice);
}

void find(Checkup *checkup, const char *topic, Health health, const char *format, ...) {
    va_list args;
    va_start(args, format);
    Finding finding = { topic, health, g_strdup_vprintf(format, args) };
    va_end(args);
    g_ptr_array_add(checkup->findings, g_memdup2(&finding, sizeof(finding)));
}

void advise(Checkup *checkup, const char *format, ...) {
    Finding *finding = checkup->findings->pdata[checkup->findings->len - 1];
    va_list args;
    va_start(args, format);
    finding->advice = g_strdup_vprintf(format, args);
    va_end(args);
}

static void print_findings(const GPtrArray *findings) {
    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];
        Style style = health_styles[finding->health];
        g_autofree char *text = text_printable(finding->text);
        g_autofree char *advice = finding->advice ? text_printable(finding->advice) : NULL;
        printf("%s%-8s%s %-12s %s\n", style_on(style), health_names[finding->health], style_off(style),
               finding->topic, text);
        if (advice)
            printf("%-8s %-12s -> %s\n", "", "", advice);
    }
}

static void print_json(const GPtrArray *findings, bool is_ok) {
    Json *json = json_begin(false);
    json_bool(json, "ok", is_ok);
    json_open_array(json, "checks");
    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];
        json_open_object(json, NULL);
        json_text(json, "name", finding->topic);
        json_text(json, "status", health_names[finding->health]);
        json_text(json, "finding", finding->text);
        json_text(json, "advice", finding->advice);
        json_close_object(json);
    }
    json_close_array(json);
    json_end(json);
}

static bool has_problem(const GPtrArray *findings) {
    for (guint i = 0; i < findings->len; i++)
        if (((const Finding *)findings->pdata[i])->health == HEALTH_PROBLEM)
            return true;
    return false;
}

static bool parse_pid(void *field, const char *value, GError **error) {
    guint64 pid;
    if (!g_ascii_string_to_unsigned(value, 10, 1, INT32_MAX, &pid, NULL))
        return fail_usage(error, "'%s' is not a process id", value);
    *(pid_t *)field = (pid_t)pid;
    return true;
}

static const Option options[] = {
    { "pid", 'p', OPTION_CUSTOM, offsetof(Checkup, pid), "PID", "also say whether this process can be traced",
      parse_pid },
    { NULL },
};

static bool run(Invocation *invocation, GError **error) {
    bool as_json = false;
    g_autoptr(GPtrArray) findings = g_ptr_array_new_with_free_func(finding_free);
    Checkup checkup = { .findings = findings };
    const OptionGroup groups[] = { { options, &checkup }, { cli_json_option, &as_json }, { NULL } };
    char **operands = cli_parse(invocation, groups, error);
    if (!operands)
        return false;

    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++)
        checks[i](&checkup);
    reply_free(checkup.info);
    reply_free(checkup.processes);

    if (as_json)
        print_json(findings, !has_problem(findings));
    else
        print_findings(findings);
    invocation->status = has_problem(findings) ? EXIT_FAILURE : EXIT_SUCCESS;
    return true;
}

const Verb verb_doctor = {
    .name = "doctor",
    .arguments = "[OPTION...]",
    .summary = "Find out why nothing is recorded",
    .details = "Checks the socket, permissions, versions, limits and the kernel, and says what to do about\n"
               "each finding. The exit status is 1 if there is a problem; a warning leaves it 0.",
    .examples = "tracedctl doctor\ntracedctl doctor --pid 4242 --json",
    .run = run,
};
