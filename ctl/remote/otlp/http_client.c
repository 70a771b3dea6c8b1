#include "ctl/remote/otlp/http_client.h"

#include <curl/curl.h>

#define MAX_BODY_SIZE ((size_t)64 * 1024)

struct HttpConnection {
    CURL *curl;
    struct curl_slist *headers;
    GString *body;
    char error[CURL_ERROR_SIZE];
};

static size_t take_body(char *data, G_GNUC_UNUSED size_t one, size_t size, void *context) {
    GString *body = context;
    g_string_append_len(body, data, (gssize)MIN(size, MAX_BODY_SIZE - body->len));
    return size;
}

/* libcurl verifies the server's certificate and name by default. It follows no redirect, which could carry
 * the headers to another host. */
static HttpConnection *open_connection(const HttpEndpoint *endpoint) {
    HttpConnection *connection = g_new0(HttpConnection, 1);
    CURL *curl = connection->curl = curl_easy_init();
    connection->body = g_string_new(NULL);
    /* An empty Expect saves the round trip that libcurl would spend on asking for leave to send. */
    connection->headers = curl_slist_append(NULL, "Expect:");
    for (guint i = 0; i < endpoint->headers->len; i++)
        connection->headers = curl_slist_append(connection->headers, endpoint->headers->pdata[i]);

    curl_easy_setopt(curl, CURLOPT_URL, endpoint->url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, connection->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "tracedctl/" TRACED_VERSION);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, endpoint->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, connection->error);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, connection->body);
    curl_easy_setopt(curl, CURLOPT_SSLCERT, endpoint->client_certificate);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, endpoint->client_key);
    if (endpoint->authorities) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, endpoint->authorities);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    return connection;
}

static bool is_transient(CURLcode code) {
    return code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CERTPROBLEM &&
           code != CURLE_SSL_CACERT_BADFILE && code != CURLE_URL_MALFORMAT &&
           code != CURLE_UNSUPPORTED_PROTOCOL && code != CURLE_WEIRD_SERVER_REPLY;
}

static HttpAnswer post(HttpConnection *connection, const void *body, size_t size) {
    CURL *curl = connection->curl;
    HttpAnswer answer = { .body = g_string_truncate(connection->body, 0) };
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    CURLcode code = curl_easy_perform(curl);
    if (code != CURLE_OK) {
        g_string_assign(connection->body, *connection->error ? connection->error : curl_easy_strerror(code));
        answer.is_transient = is_transient(code);
        return answer;
    }
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer.status);
    curl_easy_getinfo(curl, CURLINFO_CONTENT_TYPE, &answer.content_type);
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_s);
    answer.retry_after_s = retry_after_s;
    return answer;
}

static void close_connection(HttpConnection *connection) {
    curl_easy_cleanup(connection->curl);
    curl_slist_free_all(connection->headers);
    g_string_free(connection->body, true);
    g_free(connection);
}

const HttpClient http_client = { open_connection, post, close_connection };
