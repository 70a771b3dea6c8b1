/* tracedctl open: hands a source to Perfetto's web UI, which runs in the browser and fetches it from us. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <stdio.h>
#include <sys/random.h>

#include "ctl/json.h"
#include "ctl/source.h"
#include "ctl/verbs.h"
#include "daemon/capture/io.h"
#include "daemon/capture/units.h"
#include "daemon/export/export.h"

#define PERFETTO_UI "https://ui.perfetto.dev"
#define PERFETTO_PORT 9001 /* the only one that the UI's content security policy lets it fetch from */
#define IDLE_SECONDS 60

typedef struct Settings {
    Query query;
    ExportOptions export;
    char *ui;
    uint64_t port;
    bool no_browser, json;
} Settings;

typedef struct Server {
    char *origin;
    char *path; /* cannot be guessed, since other users of the machine can reach the port */
    int fd;
    uint64_t size;
    bool delivered;
} Server;

static const Option options[] = {
    { "no-browser", 0, OPTION_FLAG, offsetof(Settings, no_browser), NULL, "only print the address" },
    { "fit", 0, OPTION_SIZE, offsetof(Settings, export.fit_bytes), "SIZE",
      "keep the longest spans that fit in SIZE" },
    { "ui", 0, OPTION_TEXT, offsetof(Settings, ui), "URL", "a copy of the UI (default: " PERFETTO_UI ")" },
    { "port", 0, OPTION_COUNT, offsetof(Settings, port), "N",
      "for a copy that allows another port than " G_STRINGIFY(PERFETTO_PORT) "; 0 takes a free one" },
    { NULL },
};

static void settings_clear(Settings *settings) {
    options_clear(options, settings);
    query_clear(&settings->query);
    export_options_clear(&settings->export);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Settings, settings_clear)

static void server_clear(Server *server) {
    g_free(server->origin);
    g_free(server->path);
    if (server->fd >= 0)
        close(server->fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Server, server_clear)

/* As a browser writes it: in lower case, and without the scheme's own port. */
static char *origin_of(const char *url, GError **error) {
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_SCHEME_NORMALIZE, NULL);
    const char *scheme = uri ? g_uri_get_scheme(uri) : "";
    int usual_port = g_str_equal(scheme, "https") ? 443 : g_str_equal(scheme, "http") ? 80 : 0;
    if (usual_port == 0 || !*(g_uri_get_host(uri) ?: "") || g_uri_get_fragment(uri)) {
        fail_usage(error, "--ui: '%s' is not the address of a web page; write one such as " PERFETTO_UI, url);
        return NULL;
    }
    g_autofree char *host = g_ascii_strdown(g_uri_get_host(uri), -1);
    int port = g_uri_get_port(uri);
    return g_uri_join(G_URI_FLAGS_NONE, scheme, NULL, host, port == usual_port ? -1 : port, "", NULL, NULL);
}

static bool choose_path(Server *server, const char *label, GError **error) {
    uint64_t secret[2];
    if (getrandom(secret, sizeof(secret), 0) != sizeof(secret))
        return fail_errno(error, errno, "cannot get random bytes");

    /* The UI shows the last part as the trace's name. */
    g_autofree char *name = g_path_get_basename(label);
    g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-.", '_');
    server->path = g_strdup_printf("/%016" PRIx64 "%016" PRIx64 "/%s.pftrace", secret[0], secret[1], name);
    return true;
}

static bool prepare_trace(Server *server, Settings *settings, char **operands, GError **error) {
    g_auto(GStrv) sources = source_choose(operands, settings->query.units, error);
    g_autoptr(Source) source = sources ? source_open_all(sources, error) : NULL;
    if (!source || !choose_path(server, capture_label(source), error))
        return false;
    server->fd = open_temporary_file(error);
    if (server->fd < 0 || !export_options_resolve(&settings->export, server->path, error))
        return false;

    g_autoptr(GPtrArray) remarks = g_ptr_array_new_with_free_func(g_free);
    if (!export_run(source, &settings->query, &settings->export, server->fd, "the temporary file", remarks,
                    error))
        return false;
    for (guint i = 0; i < remarks->len; i++)
        cli_say("%s", (char *)remarks->pdata[i]);
    server->size = lseek(server->fd, 0, SEEK_END);
    return true;
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
                               struct MHD_Response *response, const char *allowed_origin) {
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Cache-Control", "no-store");
    if (allowed_origin) {
        MHD_add_response_header(response, "Access-Control-Allow-Origin", allowed_origin);
        MHD_add_response_header(response, "Access-Control-Allow-Private-Network", "true");
    }
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, G_GNUC_UNUSED const char *version,
                                  G_GNUC_UNUSED const char *body, G_GNUC_UNUSED size_t *body_size,
                                  void **is_delivery) {
    Server *server = context;
    bool trusted =
        g_strcmp0(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Origin"), server->origin) == 0;
    unsigned status = !trusted                           ? MHD_HTTP_FORBIDDEN
                      : !g_str_equal(path, server->path) ? MHD_HTTP_NOT_FOUND
                      : g_str_equal(method, "OPTIONS")   ? MHD_HTTP_NO_CONTENT
                      : g_str_equal(method, "GET")       ? MHD_HTTP_OK
                                                         : MHD_HTTP_METHOD_NOT_ALLOWED;
    if (status != MHD_HTTP_OK)
        return respond(connection, status, MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT),
                       trusted ? server->origin : NULL);

    *is_delivery = server;
    return respond(connection, status,
                   MHD_create_response_from_fd64(server->size, fcntl(server->fd, F_DUPFD_CLOEXEC, 0)),
                   server->origin);
}

static void on_request_done(void *context, G_GNUC_UNUSED struct MHD_Connection *connection,
                            void **is_delivery, enum MHD_RequestTerminationCode code) {
    if (*is_delivery && code == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        ((Server *)context)->delivered = true;
}

static struct MHD_Daemon *listen_on(Server *server, uint16_t port, GError **error) {
    struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
    struct MHD_Daemon *http =
        MHD_start_daemon(MHD_USE_AUTO, port, NULL, NULL, on_request, server, MHD_OPTION_SOCK_ADDR, &address,
                         MHD_OPTION_NOTIFY_COMPLETED, on_request_done, server, MHD_OPTION_CONNECTION_TIMEOUT,
                         (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (!http && errno == EADDRINUSE)
        fail(error, "port %u is in use; end the 'tracedctl open' or trace_processor that holds it", port);
    else if (!http)
        fail_errno(error, errno, "cannot listen on 127.0.0.1:%u", port);
    return http;
}

static bool start_browser(const char *address) {
    bool has_display = *(g_getenv("DISPLAY") ?: "") || *(g_getenv("WAYLAND_DISPLAY") ?: "");
    const char *browser = *(g_getenv("BROWSER") ?: "") ? g_getenv("BROWSER")
                          : has_display                ? "xdg-open"
                                                       : NULL;
    return browser && g_spawn_async(NULL, (char *[]){ (char *)browser, (char *)address, NULL }, NULL,
                                    G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, NULL);
}

static void announce(const Server *server, const Settings *settings, unsigned port) {
    g_autofree char *trace = g_strdup_printf("http://127.0.0.1:%u%s", port, server->path);
    g_autofree char *address = g_strdup_printf("%s#!/?url=%s", settings->ui, trace);
    if (settings->json) {
        Json *json = json_begin(true);
        json_text(json, "url", address);
        json_text(json, "trace_url", trace);
        json_uint(json, "bytes", server->size);
        json_end(json);
    } else {
        puts(address);
    }
    fflush(stdout);

    if (!settings->no_browser && start_browser(address))
        cli_say("waiting for the browser to fetch %s; Ctrl-C gives up", format_size(server->size).text);
    else
        cli_say("open this address in a browser; on another machine, first run 'ssh -L %u:127.0.0.1:%u %s'",
                port, port, g_get_host_name());
}

static bool serve(Server *server, const Settings *settings, GError **error) {
    struct MHD_Daemon *http = listen_on(server, settings->port, error);
    if (!http)
        return false;

    announce(server, settings, MHD_get_daemon_info(http, MHD_DAEMON_INFO_BIND_PORT)->port);
    while (!server->delivered && MHD_run_wait(http, -1) == MHD_YES)
        ;
    MHD_stop_daemon(http);
    return server->delivered || fail(error, "the server failed before the UI had fetched the trace");
}

static int run(int argc, char **argv, GError **error) {
    g_auto(Settings) settings = { .ui = g_strdup(PERFETTO_UI "/"), .port = PERFETTO_PORT };
    const OptionGroup groups[] = {
        { options, &settings },
        { query_options, &settings.query },
        { cli_json_option, &settings.json },
        { NULL },
    };
    char **sources = cli_parse(&verb_open, argc, argv, groups, error);
    if (!sources)
        return EXIT_USAGE;
    if (settings.port > UINT16_MAX)
        return fail_usage(error, "--port: the highest port is %u", UINT16_MAX);

    g_auto(Server) server = { .origin = origin_of(settings.ui, error), .fd = -1 };
    bool done = server.origin && prepare_trace(&server, &settings, sources, error) &&
                serve(&server, &settings, error);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const Verb verb_open = {
    .name = "open",
    .arguments = "[SOURCE...] [OPTION...]",
    .summary = "Show a timeline in Perfetto's web UI",
    .details = "The UI runs in your browser and fetches the trace from 127.0.0.1, so nothing is uploaded.\n"
               "Only the UI's origin is answered, and the command ends once it has the trace.",
    .examples = "tracedctl open\n"
                "tracedctl open web@last\n"
                "tracedctl open big.traced --from 10s --to 12s --fit 100M",
    .run = run,
};
