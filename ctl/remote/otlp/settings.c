#include "ctl/remote/otlp/settings.h"

#include <limits.h>

#define PREFIX "OTEL_EXPORTER_OTLP_"
#define TRACES_PATH "/v1/traces"
#define DEFAULT_TIMEOUT_MS 10000
#define HEADER_NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "!#$%&'*+-.^_`|~"

/* The standard takes an empty variable for an absent one. */
static const char *variable(const char *name) {
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

/* The variable for traces alone comes before the one for all signals. */
#define SETTING(name) (variable(PREFIX "TRACES_" name) ?: variable(PREFIX name))

static bool load_url(OtlpSettings *settings, const char *given, GError **error) {
    const char *exact = given ? NULL : variable(PREFIX "TRACES_ENDPOINT");
    g_autofree char *text = g_strdup(given ?: exact ?: variable(PREFIX "ENDPOINT"));
    if (!text)
        return fail_usage(error, "name the receiver with --otlp URL, or in " PREFIX "ENDPOINT");
    g_autoptr(GUri) uri = g_uri_parse(g_strstrip(text), G_URI_FLAGS_ENCODED, NULL);
    const char *scheme = uri ? g_uri_get_scheme(uri) : "";
    /* The message leaves the URL out, because that may hold a password. */
    if (!g_strv_contains((const char *[]){ "http", "https", NULL }, scheme) || !g_uri_get_host(uri) ||
        !*g_uri_get_host(uri))
        return fail_usage(error, "the receiver's URL must be like http://HOST:4318 or https://HOST/PATH");

    g_autoptr(GString) path = g_string_new(g_uri_get_path(uri));
    while (!exact && g_str_has_suffix(path->str, "/"))
        g_string_truncate(path, path->len - 1);
    if (!exact && !g_str_has_suffix(path->str, TRACES_PATH))
        g_string_append(path, TRACES_PATH);
    const char *host = g_uri_get_host(uri), *user = g_uri_get_userinfo(uri), *query = g_uri_get_query(uri);
    int port = g_uri_get_port(uri);
    settings->endpoint.url =
        g_uri_join(G_URI_FLAGS_ENCODED, scheme, user, host, port, path->str, query, NULL);
    settings->label = g_uri_join(G_URI_FLAGS_ENCODED, scheme, NULL, host, port, path->str, NULL, NULL);
    if (user && strchr(user, ':'))
        g_ptr_array_add(settings->secrets, g_strdup(strchr(user, ':') + 1));
    return true;
}

/* Reads "key=value,key=value", whose values are percent-encoded.
 * A message gives a position, never a value. */
static bool parse_pairs(GHashTable *pairs, const char *text, const char *name, GError **error) {
    g_auto(GStrv) items = g_strsplit(text ?: "", ",", -1);
    for (unsigned i = 0; items[i]; i++) {
        char *item = g_strstrip(items[i]), *equals = strchr(item, '=');
        if (!*item)
            continue;
        char *value = equals && equals > item ? g_uri_unescape_string(g_strstrip(equals + 1), NULL) : NULL;
        if (!value)
            return fail_usage(error, "item %u of %s is not KEY=VALUE; write a %% as %%25 and a comma as %%2C",
                              i + 1, name);
        g_hash_table_insert(pairs, g_strstrip(g_strndup(item, equals - item)), value);
    }
    return true;
}

static bool load_headers(OtlpSettings *settings, GError **error) {
    g_autoptr(GHashTable) pairs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (!parse_pairs(pairs, SETTING("HEADERS"), PREFIX "HEADERS", error))
        return false;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, pairs);
    for (char *name, *value; g_hash_table_iter_next(&iterator, (void **)&name, (void **)&value);) {
        if (name[strspn(name, HEADER_NAME_CHARACTERS)] || strpbrk(value, "\r\n"))
            return fail_usage(error, PREFIX "HEADERS holds a name that is no header's, or a line break");
        g_ptr_array_add(settings->endpoint.headers, g_strconcat(name, ": ", value, NULL));
        g_ptr_array_add(settings->secrets, g_strdup(value));
        /* A receiver may quote the token of "Bearer TOKEN" alone. */
        if (strchr(value, ' '))
            g_ptr_array_add(settings->secrets, g_strdup(strrchr(value, ' ') + 1));
    }
    return true;
}

static bool load_transport(OtlpSettings *settings, GError **error) {
    const char *protocol = SETTING("PROTOCOL"), *compression = SETTING("COMPRESSION") ?: "none";
    const char *timeout = SETTING("TIMEOUT");
    guint64 timeout_ms = DEFAULT_TIMEOUT_MS;
    settings->gzip = g_ascii_strcasecmp(compression, "gzip") == 0;
    if (protocol && g_ascii_strcasecmp(protocol, "http/protobuf") != 0)
        return fail_usage(error, PREFIX "PROTOCOL is '%s'; push speaks http/protobuf, usually on port 4318",
                          protocol);
    if (!settings->gzip && g_ascii_strcasecmp(compression, "none") != 0)
        return fail_usage(error, PREFIX "COMPRESSION is '%s'; give gzip or none", compression);
    if (timeout && !g_ascii_string_to_unsigned(timeout, 10, 0, INT_MAX, &timeout_ms, NULL))
        return fail_usage(error, PREFIX "TIMEOUT is '%s'; give a number of milliseconds", timeout);

    HttpEndpoint *endpoint = &settings->endpoint;
    endpoint->timeout_ms = (long)timeout_ms;
    endpoint->authorities = SETTING("CERTIFICATE");
    endpoint->client_certificate = SETTING("CLIENT_CERTIFICATE");
    endpoint->client_key = SETTING("CLIENT_KEY");
    g_ptr_array_add(endpoint->headers, g_strdup("Content-Type: application/x-protobuf"));
    if (settings->gzip)
        g_ptr_array_add(endpoint->headers, g_strdup("Content-Encoding: gzip"));
    return true;
}

static bool load_resource(OtlpSettings *settings, GError **error) {
    const char *service = variable("OTEL_SERVICE_NAME");
    if (!parse_pairs(settings->resource, variable("OTEL_RESOURCE_ATTRIBUTES"), "OTEL_RESOURCE_ATTRIBUTES",
                     error))
        return false;
    if (service)
        g_hash_table_insert(settings->resource, g_strdup("service.name"), g_strdup(service));
    return true;
}

bool otlp_settings_load(OtlpSettings *settings, const char *url, GError **error) {
    *settings = (OtlpSettings){
        .endpoint.headers = g_ptr_array_new_with_free_func(g_free),
        .secrets = g_ptr_array_new_with_free_func(g_free),
        .resource = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    return load_url(settings, url, error) && load_headers(settings, error) &&
           load_transport(settings, error) && load_resource(settings, error);
}

void otlp_settings_clear(OtlpSettings *settings) {
    g_free(settings->endpoint.url);
    g_free(settings->label);
    g_clear_pointer(&settings->endpoint.headers, g_ptr_array_unref);
    g_clear_pointer(&settings->secrets, g_ptr_array_unref);
    g_clear_pointer(&settings->resource, g_hash_table_unref);
}
