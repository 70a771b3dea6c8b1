#include "ctl/remote/metrics/scrape_server.h"

#include <microhttpd.h>

#define IDLE_SECONDS 10
#define MAX_CONNECTIONS 900 /* This stays under the usual limit of 1,024 descriptors. */
#define OPENMETRICS_TYPE "application/openmetrics-text"

struct Scrapes {
    struct MHD_Daemon *http;
    ScrapeHandler *handler;
    void *context;
};

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type,
                               GBytes *body) {
    struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback_cls(
        g_bytes_get_size(body), (void *)g_bytes_get_data(body, NULL),
        (MHD_ContentReaderFreeCallback)g_bytes_unref, body);
    MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status) {
    static const char hint[] = "The metrics are at GET /metrics.\n";
    return respond(connection, status, "text/plain", g_bytes_new_static(hint, strlen(hint)));
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, G_GNUC_UNUSED const char *version,
                                  G_GNUC_UNUSED const char *body, G_GNUC_UNUSED size_t *body_size,
                                  G_GNUC_UNUSED void **state) {
    const Scrapes *scrapes = context;
    if (!g_str_equal(path, "/metrics"))
        return refuse(connection, MHD_HTTP_NOT_FOUND);
    if (!g_str_equal(method, "GET") && !g_str_equal(method, "HEAD"))
        return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED);
    const char *accepted = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Accept");
    bool wants_openmetrics = accepted && strstr(accepted, OPENMETRICS_TYPE);
    const char *type = wants_openmetrics ? OPENMETRICS_TYPE "; version=1.0.0; charset=utf-8"
                                         : "text/plain; version=0.0.4; charset=utf-8";
    return respond(connection, MHD_HTTP_OK, type, scrapes->handler(scrapes->context, wants_openmetrics));
}

static Scrapes *open_server(int listener, ScrapeHandler *handler, void *context) {
    g_autofree Scrapes *scrapes = g_memdup2(&(Scrapes){ NULL, handler, context }, sizeof(Scrapes));
    scrapes->http =
        MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, scrapes, MHD_OPTION_LISTEN_SOCKET,
                         listener, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
                         MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS, MHD_OPTION_END);
    return scrapes->http ? g_steal_pointer(&scrapes) : NULL;
}

static int descriptor(Scrapes *scrapes, int *ret_timeout_ms) {
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    *ret_timeout_ms = MHD_get_timeout(scrapes->http, &timeout_ms) == MHD_YES ? (int)timeout_ms : -1;
    return MHD_get_daemon_info(scrapes->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

static void run(Scrapes *scrapes) {
    MHD_run(scrapes->http);
}

static void close_server(Scrapes *scrapes) {
    MHD_stop_daemon(scrapes->http);
    g_free(scrapes);
}

const ScrapeServer scrape_server = { open_server, descriptor, run, close_server };
