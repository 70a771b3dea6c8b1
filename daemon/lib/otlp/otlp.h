/* A capture's spans as OTLP requests. docs/opentelemetry.md lists what each span carries. */
#pragma once

#include "daemon/lib/otlp/batch.h"
#include "daemon/lib/spans/query.h"

typedef enum OtlpScope {
    OTLP_ALL_SPANS,
    OTLP_INCIDENT, /* only the request that fired the snapshot */
} OtlpScope;

bool otlp_encode(Capture *capture, const Query *query, OtlpScope scope, const OtlpTarget *target,
                 GError **error);
