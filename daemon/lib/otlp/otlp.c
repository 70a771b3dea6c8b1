#include "daemon/lib/otlp/otlp.h"

#include "daemon/lib/capture/wall_clock.h"
#include "daemon/lib/export/wire.h"
#include "daemon/lib/otlp/attributes.h"
#include "daemon/lib/otlp/incident.h"

#define MAX_EVENT_BYTES (256 * 1024) /* of one span */

/* These are field numbers and values of opentelemetry/proto/trace/v1/trace.proto. */
enum {
    OTLP_TRACE_ID = 1,
    OTLP_SPAN_ID = 2,
    OTLP_PARENT_ID = 4,
    OTLP_NAME = 5,
    OTLP_KIND = 6,
    OTLP_START_TIME = 7,
    OTLP_END_TIME = 8,
    OTLP_ATTRIBUTE = 9,
    OTLP_DROPPED_ATTRIBUTES = 10,
    OTLP_EVENT = 11,
    OTLP_DROPPED_EVENTS = 12,
    OTLP_STATUS = 15,

    OTLP_EVENT_TIME = 1,
    OTLP_EVENT_NAME = 2,
    OTLP_EVENT_ATTRIBUTE = 3,
    OTLP_EVENT_DROPPED_ATTRIBUTES = 4,

    OTLP_STATUS_MESSAGE = 2,
    OTLP_STATUS_CODE = 3,

    OTLP_KIND_INTERNAL = 1,
    OTLP_KIND_SERVER = 2,
    OTLP_CODE_ERROR = 2,
};

typedef struct RequestEncoder {
    TraceVisitor visitor;
    const Tables *tables;
    OtlpScope scope;
    const Incident *incident;
    OtlpBatch *batch;
    int64_t assumed_wall_lead_ns; /* for a capture that has no time of day */
} RequestEncoder;

static int64_t wall_ns_of(const RequestEncoder *encoder, int64_t ns) {
    int64_t wall_ns;
    if (!wall_clock_from_capture(encoder->tables, ns, &wall_ns))
        wall_ns = ns + encoder->assumed_wall_lead_ns;
    return MAX(wall_ns, 1);
}

static void append_id(GString *out, unsigned field, uint64_t id) {
    uint64_t bytes = GUINT64_TO_BE(id);
    wire_append_bytes(out, field, &bytes, sizeof(bytes));
}

static void append_facts(const RequestEncoder *encoder, GString *out, const Span *span) {
    const Site *site = tables_site(encoder->tables, span->site);
    const Thread *thread = tables_thread(encoder->tables, span->thread);
    otlp_add_integer(out, OTLP_ATTRIBUTE, "thread.id", thread->tid);
    otlp_add_text(out, OTLP_ATTRIBUTE, "thread.name", thread->name);
    otlp_add_text(out, OTLP_ATTRIBUTE, "traced.category", site->category);
    otlp_add_text(out, OTLP_ATTRIBUTE, "code.file.path", site->file);
    if (site->line)
        otlp_add_integer(out, OTLP_ATTRIBUTE, "code.line.number", site->line);
    if (span->flags & SPAN_INCOMPLETE)
        otlp_add_flag(out, OTLP_ATTRIBUTE, "traced.incomplete");
    if (span->flags & SPAN_HAS_GAP)
        otlp_add_flag(out, OTLP_ATTRIBUTE, "traced.events_lost");
    if (span->flags & SPAN_HAS_STATES) {
        otlp_add_integer(out, OTLP_ATTRIBUTE, "traced.blocked_ns", span->off_cpu.blocked_ns);
        otlp_add_integer(out, OTLP_ATTRIBUTE, "traced.preempted_ns", span->off_cpu.preempted_ns);
    }
}

static void append_status(GString *out, const Span *span) {
    size_t start = wire_open(out, OTLP_STATUS);
    if (span->failure)
        otlp_append_text(out, OTLP_STATUS_MESSAGE, span->failure->bytes, span->failure->size);
    wire_append_number(out, OTLP_STATUS_CODE, OTLP_CODE_ERROR);
    wire_close(out, start);
}

static void append_span(const RequestEncoder *encoder, GString *out, const Span *span,
                        const TracePlace *place) {
    const char *name = tables_site(encoder->tables, span->site)->name;
    uint64_t start_ns = wall_ns_of(encoder, span->begin_ns), end_ns = start_ns + span_length(span);
    wire_append_bytes(out, OTLP_TRACE_ID, place->context.trace_id, TRACE_ID_SIZE);
    append_id(out, OTLP_SPAN_ID, place->span_id);
    if (place->context.parent_id)
        append_id(out, OTLP_PARENT_ID, place->context.parent_id);
    wire_append_bytes(out, OTLP_NAME, name, strlen(name));
    wire_append_number(out, OTLP_KIND, place->is_entry ? OTLP_KIND_SERVER : OTLP_KIND_INTERNAL);
    wire_append_fixed64(out, OTLP_START_TIME, &start_ns);
    wire_append_fixed64(out, OTLP_END_TIME, &end_ns);
    append_facts(encoder, out, span);

    uint32_t n_dropped = otlp_add_args(out, OTLP_ATTRIBUTE, encoder->tables, span->args, span->n_args);
    if (n_dropped)
        wire_append_number(out, OTLP_DROPPED_ATTRIBUTES, n_dropped);
    if (place->events)
        g_string_append_len(out, place->events->str, (gssize)place->events->len);
    if (place->n_dropped_events)
        wire_append_number(out, OTLP_DROPPED_EVENTS, place->n_dropped_events);
    if (span->flags & SPAN_FAILED)
        append_status(out, span);
}

static void on_begin(TraceVisitor *visitor, const Span *span, TracePlace *place) {
    const RequestEncoder *encoder = (RequestEncoder *)visitor;
    if (encoder->scope != OTLP_INCIDENT || !incident_is_span(encoder->incident, encoder->tables, span))
        return;
    place->is_chosen = true;
    /* The span's ancestors are not sent, so it must not name one as its parent. */
    if (!place->has_given_trace)
        trace_start_at(place);
}

static void on_end(TraceVisitor *visitor, const Span *span, const TracePlace *place) {
    const RequestEncoder *encoder = (RequestEncoder *)visitor;
    const Incident *incident = encoder->incident;
    const Thread *thread = tables_thread(encoder->tables, span->thread);
    bool is_covered = incident_covers(incident, encoder->tables, span, place);
    if (thread->synthetic || (encoder->scope == OTLP_INCIDENT && !is_covered))
        return;

    GString *out = otlp_batch_begin_span(encoder->batch, thread->process);
    append_span(encoder, out, span, place);
    if (incident->has_span ? incident_is_span(incident, encoder->tables, span) : is_covered)
        g_string_append_len(out, incident->attributes->str, (gssize)incident->attributes->len);
    otlp_batch_end_span(encoder->batch);
}

static void on_mark(TraceVisitor *visitor, TracePlace *place, int64_t ns, uint32_t site, const Arg *args,
                    uint32_t n_args) {
    const RequestEncoder *encoder = (RequestEncoder *)visitor;
    GString *out = place->events = place->events ?: g_string_new(NULL);
    if (place->n_events == OTLP_MAX_ITEMS || out->len > MAX_EVENT_BYTES) {
        place->n_dropped_events++;
        return;
    }
    const char *name = tables_site(encoder->tables, site)->name;
    size_t start = wire_open(out, OTLP_EVENT);
    wire_append_fixed64(out, OTLP_EVENT_TIME, &(int64_t){ wall_ns_of(encoder, ns) });
    wire_append_bytes(out, OTLP_EVENT_NAME, name, strlen(name));
    uint32_t n_dropped = otlp_add_args(out, OTLP_EVENT_ATTRIBUTE, encoder->tables, args, n_args);
    if (n_dropped)
        wire_append_number(out, OTLP_EVENT_DROPPED_ATTRIBUTES, n_dropped);
    wire_close(out, start);
    place->n_events++;
}

bool otlp_encode(Capture *capture, const Query *query, OtlpScope scope, const OtlpTarget *target,
                 GError **error) {
    g_auto(Incident) incident = { 0 };
    if (!incident_find(&incident, capture, OTLP_ATTRIBUTE, error))
        return false;
    if (scope == OTLP_INCIDENT && !incident.notice)
        return true;

    const Tables *tables = capture_tables(capture);
    RequestEncoder encoder = {
        { on_begin, on_end, on_mark }, tables, scope, &incident, otlp_batch_new(tables, target)
    };
    if (tables_clocks(tables)->len == 0) {
        encoder.assumed_wall_lead_ns = g_get_real_time() * NS_PER_US - capture_summary(capture).end_ns;
        capture_warn(capture, "%s has no time of day, so it is sent as if it had ended just now",
                     capture_label(capture));
    }
    bool is_done = traces_walk(query, capture, &encoder.visitor, error);
    otlp_batch_finish(encoder.batch);
    return is_done;
}
