/* tracedctl export: writes sources in another format. */
#include "daemon/lib/export/export.h"

#include <unistd.h>

#include "ctl/cli/arguments.h"
#include "ctl/cli/destination.h"
#include "ctl/remote/input.h"
#include "ctl/remote/remote.h"

typedef struct Request {
    char *path;
    Query query;
    ExportOptions options;
    GPtrArray *query_given, *options_given, *remarks;
} Request;

static const Option output_option[] = {
    { "output", 'o', OPTION_TEXT, offsetof(Request, path), "FILE", "where to write; - is standard output" },
    { NULL },
};

static void request_clear(Request *request) {
    g_free(request->path);
    query_clear(&request->query);
    export_options_clear(&request->options);
    g_ptr_array_unref(request->query_given);
    g_ptr_array_unref(request->options_given);
    g_ptr_array_unref(request->remarks);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, request_clear)

static bool export_in_daemon(Request *request, const char *source, int fd, GError **error) {
    g_ptr_array_add(request->options_given, g_strconcat("format=", request->options.format, NULL));
    if (request->options.gzip)
        g_ptr_array_add(request->options_given, g_strdup("gzip=yes"));

    if (remote_export(source, request->query_given, request->options_given, fd, request->remarks, error))
        return true;
    source_explain_failure(source, error);
    return false;
}

static bool export_sources(Request *request, char **sources, int fd, GError **error) {
    /* The daemon works within its own limits. */
    if (sources[0] && !sources[1] && source_is_remote(sources[0]) && cli_limits_for_daemon()->len == 0 &&
        !remote_has_samples(sources[0]))
        return export_in_daemon(request, sources[0], fd, error);

    g_autoptr(Source) capture = source_open_all(sources, error);
    const char *label = g_str_equal(request->path, "-") ? "to standard output" : request->path;
    return capture &&
           export_run(capture, &request->query, &request->options, fd, label, request->remarks, error);
}

static bool write_output(Request *request, char **sources, GError **error) {
    g_autoptr(Destination) destination = destination_open_export(request->path, &request->options, error);
    if (!destination)
        return false;

    destination_discard_on_signal(destination);
    return export_sources(request, sources, destination->fd, error) && destination_commit(destination, error);
}

static bool run(Invocation *invocation, GError **error) {
    g_auto(Request) request = { .query_given = g_ptr_array_new_with_free_func(g_free),
                                .options_given = g_ptr_array_new_with_free_func(g_free),
                                .remarks = g_ptr_array_new_with_free_func(g_free) };
    const OptionGroup groups[] = { { output_option, &request },
                                   { export_options, &request.options, request.options_given },
                                   { query_options, &request.query, request.query_given },
                                   { NULL } };
    char **operands = cli_parse(invocation, groups, error);
    if (!operands)
        return false;
    if (!request.path)
        return fail_usage(error, "say where to write, as in -o trace.pftrace or -o trace.json");
    if (!export_options_resolve(&request.options, request.path, error))
        return false;

    g_auto(GStrv) sources = source_choose(operands, request.query.units, error);
    if (!sources || !write_output(&request, sources, error))
        return false;
    for (guint i = 0; i < request.remarks->len; i++)
        cli_say("%s", (const char *)request.remarks->pdata[i]);
    return true;
}

const Verb verb_export = {
    .name = "export",
    .arguments = "[SOURCE...] -o FILE [OPTION...]",
    .summary = "Write a capture for Perfetto, Chrome, pprof and other tools",
    .details =
        "A SOURCE is a file, a session or a snapshot; several are merged on one timeline. With none it is\n"
        "capture.traced, or with --unit every session that holds that unit. FILE's extension gives the format.",
    .examples = "tracedctl export -o trace.pftrace\n"
                "tracedctl export web --from 14:03:00 --to 14:03:05 -o slow.json.gz\n"
                "tracedctl export huge.traced --fit 100M -o overview.pftrace\n"
                "tracedctl export client.traced server.traced -o both.pftrace\n"
                "tracedctl export --filter 'db_.*' --format csv -o - | head",
    .max_operands = ANY_NUMBER,
    .limits = TAKES_READING_LIMITS,
    .run = run,
};
