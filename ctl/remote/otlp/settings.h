/* Where and how to send OTLP, from --otlp and OpenTelemetry's standard environment variables. */
#pragma once

#include "ctl/remote/otlp/http_client.h"
#include "daemon/lib/base/error.h"

typedef struct OtlpSettings {
    HttpEndpoint endpoint;
    char *label;          /* the URL for messages: without its user, password and query */
    GPtrArray *secrets;   /* the values (char *) that no message may hold */
    GHashTable *resource; /* text by key */
    bool gzip;
} OtlpSettings;

/* `url` is that of --otlp, or NULL. */
bool otlp_settings_load(OtlpSettings *settings, const char *url, GError **error);
void otlp_settings_clear(OtlpSettings *settings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OtlpSettings, otlp_settings_clear)
