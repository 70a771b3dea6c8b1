/* Collects encoded spans by process, and hands them on as ExportTraceServiceRequests of a bounded size. */
#pragma once

#include "daemon/lib/capture/tables.h"

typedef struct OtlpTarget {
    GHashTable *resource; /* These attributes (text by key) replace or join those of each process. */
    void (*send)(void *context, const GString *request, uint64_t n_spans);
    void *context;
} OtlpTarget;

typedef struct OtlpBatch OtlpBatch;

OtlpBatch *otlp_batch_new(const Tables *tables, const OtlpTarget *target);
/* Sends what is left. */
void otlp_batch_finish(OtlpBatch *batch);

/* Opens a Span message. The caller appends its fields to the result, and then calls otlp_batch_end_span(). */
GString *otlp_batch_begin_span(OtlpBatch *batch, uint32_t process);
void otlp_batch_end_span(OtlpBatch *batch);
