/* HTTP POST over a connection that is kept open.
 * This is a module, because libcurl loads some 30 libraries. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct HttpEndpoint {
    char *url;
    GPtrArray *headers; /* "Name: value" */
    long timeout_ms;    /* of one request, or 0 for none */
    /* These name PEM files, or are NULL. With no `authorities`, the system's verify the server. */
    const char *authorities, *client_certificate, *client_key;
} HttpEndpoint;

typedef struct HttpAnswer {
    long status;       /* 0 if there was no answer; `body` then says why */
    bool is_transient; /* There was no answer, and a later try may get one. */
    long retry_after_s;
    const char *content_type; /* This and the body last until the next request. */
    const GString *body;      /* its start, if it is long */
} HttpAnswer;

typedef struct HttpConnection HttpConnection;

typedef struct HttpClient {
    /* The endpoint must outlive the connection. */
    HttpConnection *(*open)(const HttpEndpoint *endpoint);
    HttpAnswer (*post)(HttpConnection *connection, const void *body, size_t size);
    void (*close)(HttpConnection *connection);
} HttpClient;

extern const HttpClient http_client;
