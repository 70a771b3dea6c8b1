#include "daemon/lib/otlp/incident.h"

#include "daemon/lib/analysis/trigger_notice.h"
#include "daemon/lib/otlp/attributes.h"

typedef struct Search {
    TraceVisitor visitor;
    Incident *incident;
    const Tables *tables;
} Search;

bool incident_is_span(const Incident *incident, const Tables *tables, const Span *span) {
    const Notice *notice = incident->notice;
    return notice && span->begin_ns == notice->begin_ns && span->site != 0 &&
           tables_name_id(tables, span->site) == tables_name_id(tables, notice->site) &&
           (span->thread == notice->thread || span->track || span->flags & SPAN_ASYNC);
}

static bool was_open_at_the_moment(const Notice *notice, const Tables *tables, const Span *span) {
    /* A crash has no thread, and the spans of a dead thread end with its last event. */
    if (!notice->thread)
        return span->flags & SPAN_END_UNKNOWN && span->begin_ns <= notice->end_ns &&
               tables_process(tables, tables_thread(tables, span->thread)->process)->ending !=
                   PB__PROCESS__ENDING__RUNNING;
    return span->thread == notice->thread && span->begin_ns <= notice->end_ns &&
           (span->end_ns >= notice->end_ns || span->flags & SPAN_END_UNKNOWN);
}

bool incident_covers(const Incident *incident, const Tables *tables, const Span *span,
                     const TracePlace *place) {
    if (!incident->has_span)
        return incident->notice && was_open_at_the_moment(incident->notice, tables, span);
    return place->is_chosen || (incident->has_given_trace &&
                                memcmp(place->context.trace_id, incident->trace_id, TRACE_ID_SIZE) == 0);
}

static void on_end(TraceVisitor *visitor, const Span *span, const TracePlace *place) {
    Search *search = (Search *)visitor;
    if (!incident_is_span(search->incident, search->tables, span))
        return;
    search->incident->has_span = true;
    search->incident->has_given_trace = place->has_given_trace;
    memcpy(search->incident->trace_id, place->context.trace_id, TRACE_ID_SIZE);
}

bool incident_find(Incident *ret, Capture *capture, unsigned field, GError **error) {
    const Tables *tables = capture_tables(capture);
    *ret = (Incident){ trigger_notice(tables), .attributes = g_string_new(NULL) };
    if (!ret->notice)
        return true;
    otlp_add_text(ret->attributes, field, "traced.trigger", ret->notice->text);
    otlp_add_text(ret->attributes, field, "traced.snapshot", capture_label(capture));

    Search search = { { .end = on_end }, ret, tables };
    if (trigger_names_a_span(tables, ret->notice) &&
        !traces_walk(&(Query){ 0 }, capture, &search.visitor, error))
        return false;
    return true;
}

void incident_clear(Incident *incident) {
    if (incident->attributes)
        g_string_free(incident->attributes, true);
}
