#include "ctl/remote/web_server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <microhttpd.h>
#include <stdbool.h>

#define IDLE_SECONDS 60
#define DEADLINE_CHECK_MS 500

typedef struct DeliveryServer {
    const Delivery *delivery;
    bool delivered;
} DeliveryServer;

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

static unsigned status_for(const Delivery *delivery, const char *path, const char *method) {
    if (!g_str_equal(path, delivery->path))
        return MHD_HTTP_NOT_FOUND;
    if (g_str_equal(method, "OPTIONS"))
        return MHD_HTTP_NO_CONTENT;
    return g_str_equal(method, "GET") ? MHD_HTTP_OK : MHD_HTTP_METHOD_NOT_ALLOWED;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, G_GNUC_UNUSED const char *version,
                                  G_GNUC_UNUSED const char *body, G_GNUC_UNUSED size_t *body_size,
                                  void **is_delivery) {
    const Delivery *delivery = ((DeliveryServer *)context)->delivery;
    bool trusted =
        g_strcmp0(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Origin"), delivery->origin) == 0;
    unsigned status = trusted ? status_for(delivery, path, method) : MHD_HTTP_FORBIDDEN;
    if (status != MHD_HTTP_OK)
        return respond(connection, status, MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT),
                       trusted ? delivery->origin : NULL);

    *is_delivery = context;
    return respond(connection, status,
                   MHD_create_response_from_fd64(delivery->size, fcntl(delivery->fd, F_DUPFD_CLOEXEC, 0)),
                   delivery->origin);
}

static void on_request_done(void *context, G_GNUC_UNUSED struct MHD_Connection *connection,
                            void **is_delivery, enum MHD_RequestTerminationCode code) {
    if (*is_delivery && code == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        ((DeliveryServer *)context)->delivered = true;
}

int web_server(const Delivery *delivery, uint16_t port, ListeningHandler *on_listening, const void *context) {
    DeliveryServer server = { delivery };
    struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
    struct MHD_Daemon *http =
        MHD_start_daemon(MHD_USE_AUTO, port, NULL, NULL, on_request, &server, MHD_OPTION_SOCK_ADDR, &address,
                         MHD_OPTION_NOTIFY_COMPLETED, on_request_done, &server, MHD_OPTION_CONNECTION_TIMEOUT,
                         (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (!http)
        return errno ?: EIO;

    on_listening(delivery, MHD_get_daemon_info(http, MHD_DAEMON_INFO_BIND_PORT)->port, context);
    /* A transfer that has begun may finish after the deadline, as an idle connection is closed anyway. */
    int64_t deadline_us = g_get_monotonic_time() + delivery->timeout_us;
    bool is_late = false;
    while (!server.delivered && !is_late && MHD_run_wait(http, DEADLINE_CHECK_MS) == MHD_YES)
        is_late = g_get_monotonic_time() > deadline_us &&
                  MHD_get_daemon_info(http, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections == 0;
    MHD_stop_daemon(http);
    if (server.delivered)
        return 0;
    return is_late ? ETIMEDOUT : EIO;
}
