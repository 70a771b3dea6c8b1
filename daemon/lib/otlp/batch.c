#include "daemon/lib/otlp/batch.h"

#include "daemon/lib/export/wire.h"
#include "daemon/lib/otlp/attributes.h"

/* A request stays under the 1 MiB that common proxies accept, unless one span is larger than that. */
#define BATCH_SIZE (512 * 1024)
#define RESOURCE_SIZE 512 /* a generous guess at what each further process adds */

/* These are field numbers of opentelemetry/proto/trace/v1/trace.proto and the files that it uses. */
enum {
    REQUEST_RESOURCE_SPANS = 1,
    RESOURCE_SPANS_RESOURCE = 1,
    RESOURCE_SPANS_SCOPE_SPANS = 2,
    RESOURCE_ATTRIBUTE = 1,
    SCOPE_SPANS_SCOPE = 1,
    SCOPE_SPANS_SPAN = 2,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
};

struct OtlpBatch {
    const Tables *tables;
    const OtlpTarget *target;
    GHashTable *spans; /* GString by process */
    GString *open;     /* the string that holds the open span, whose fields start at `start` */
    size_t start, size;
    uint64_t n_spans;
};

static void free_string(void *string) {
    g_string_free(string, true);
}

OtlpBatch *otlp_batch_new(const Tables *tables, const OtlpTarget *target) {
    OtlpBatch batch = { tables, target, g_hash_table_new_full(NULL, NULL, NULL, free_string) };
    return g_memdup2(&batch, sizeof(batch));
}

static char *service_name(const Process *process) {
    const char *unit = *process->user_unit ? process->user_unit : process->unit;
    if (g_str_has_suffix(unit, ".service") && !g_str_has_prefix(unit, "user@"))
        return g_strndup(unit, strlen(unit) - strlen(".service"));
    return g_strdup(*process->name ? process->name : "unknown_service");
}

static void append_resource(const OtlpBatch *batch, GString *out, const Process *process) {
    GHashTable *given = batch->target->resource;
    g_autofree char *service = service_name(process);
    const char *const texts[][2] = {
        { "service.name", service },
        { "host.name", *process->host ? process->host : tables_about(batch->tables)->host },
        { "process.executable.name", process->name },
        { "telemetry.sdk.name", "traced" },
    };
    size_t start = wire_open(out, RESOURCE_SPANS_RESOURCE);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (!g_hash_table_contains(given, texts[i][0]))
            otlp_add_text(out, RESOURCE_ATTRIBUTE, texts[i][0], texts[i][1]);
    if (!g_hash_table_contains(given, "process.pid"))
        otlp_add_integer(out, RESOURCE_ATTRIBUTE, "process.pid", process->pid);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, given);
    for (void *key, *text; g_hash_table_iter_next(&iterator, &key, &text);)
        otlp_add_text(out, RESOURCE_ATTRIBUTE, key, text);
    wire_close(out, start);
}

static void append_process(const OtlpBatch *batch, GString *out, uint32_t process, const GString *spans) {
    size_t resource_spans = wire_open(out, REQUEST_RESOURCE_SPANS);
    append_resource(batch, out, tables_process(batch->tables, process));
    size_t scope_spans = wire_open(out, RESOURCE_SPANS_SCOPE_SPANS),
           scope = wire_open(out, SCOPE_SPANS_SCOPE);
    wire_append_bytes(out, SCOPE_NAME, "traced", strlen("traced"));
    wire_append_bytes(out, SCOPE_VERSION, TRACED_VERSION, strlen(TRACED_VERSION));
    wire_close(out, scope);
    g_string_append_len(out, spans->str, (gssize)spans->len);
    wire_close(out, scope_spans);
    wire_close(out, resource_spans);
}

static void flush(OtlpBatch *batch) {
    g_autoptr(GString) request = g_string_sized_new(batch->size);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, batch->spans);
    for (void *process, *spans; g_hash_table_iter_next(&iterator, &process, &spans);)
        append_process(batch, request, GPOINTER_TO_UINT(process), spans);
    g_hash_table_remove_all(batch->spans);
    batch->target->send(batch->target->context, request, batch->n_spans);
    batch->size = batch->n_spans = 0;
}

void otlp_batch_finish(OtlpBatch *batch) {
    if (batch->n_spans > 0)
        flush(batch);
    g_hash_table_unref(batch->spans);
    g_free(batch);
}

GString *otlp_batch_begin_span(OtlpBatch *batch, uint32_t process) {
    batch->open = g_hash_table_lookup(batch->spans, GUINT_TO_POINTER(process));
    if (!batch->open) {
        batch->open = g_string_new(NULL);
        g_hash_table_insert(batch->spans, GUINT_TO_POINTER(process), batch->open);
        batch->size += RESOURCE_SIZE;
    }
    batch->start = wire_open(batch->open, SCOPE_SPANS_SPAN);
    return batch->open;
}

void otlp_batch_end_span(OtlpBatch *batch) {
    wire_close(batch->open, batch->start);
    batch->size += batch->open->len - batch->start;
    batch->n_spans++;
    if (batch->size >= BATCH_SIZE)
        flush(batch);
}
