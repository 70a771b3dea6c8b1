/* The pass that writes each thread's spans, marks, flows and gaps. */
#include "daemon/capture/own_json.h"
#include "daemon/export/timeline/arrows.h"
#include "daemon/export/timeline/layout.h"
#include "daemon/export/timeline/placement.h"

/* Perfetto drops slices from a depth of 255 on. */
#define MAX_TRACK_DEPTH 250
#define PLAIN_FLAGS (SPAN_HAS_GAP | SPAN_HAS_STATES)
/* The low bit of span->user, whose rest is the span's track. */
#define STRAY_FLOWS 1

typedef struct ThreadPass {
    SpanSink sink;
    Layout *layout;
    Timeline *timeline;
    Placement *placement;
    Arrows *arrows;
    bool explicit_times, has_triggers;
    uint32_t thread;
    Track *track; /* the thread's */
    uint64_t n_spans;
} ThreadPass;

static void survey_begin(SpanSink *sink, G_GNUC_UNUSED Span *span) {
    placement_begin(((ThreadPass *)sink)->placement);
}

static void survey_end(SpanSink *sink, Span *span) {
    placement_end(((ThreadPass *)sink)->placement, span);
}

static void survey_flow(SpanSink *sink, const Moment *at, uint64_t id, bool outgoing) {
    placement_flow(((ThreadPass *)sink)->placement, at->ns);
    arrows_add(((ThreadPass *)sink)->arrows, id, at->ns, outgoing);
}

static bool survey(ThreadPass *pass, GError **error) {
    bool flows = layout_has(pass->layout, EVENT_FLOW_OUT) || layout_has(pass->layout, EVENT_FLOW_IN);
    if (!flows && !pass->explicit_times)
        return true;
    pass->sink = (SpanSink){ .by_thread = true, .flow = survey_flow };
    if (pass->explicit_times) {
        pass->sink.begin = survey_begin;
        pass->sink.end = survey_end;
    }
    return export_walk(pass->timeline->export, &pass->sink, error) && arrows_pair(pass->arrows, error);
}

static Track *thread_track(ThreadPass *pass, uint32_t thread) {
    if (G_UNLIKELY(thread != pass->thread || !pass->track)) {
        pass->thread = thread;
        pass->track = tracks_thread(pass->layout->tracks, thread);
        layout_focus(pass->layout, pass->track);
    }
    return pass->track;
}

static Track *span_track(const Span *span) {
    return (Track *)(uintptr_t)(span->user.number & ~(uint64_t)STRAY_FLOWS);
}

static Track *track_within(ThreadPass *pass, const Span *span, uint32_t thread) {
    return span ? span_track(span) : thread_track(pass, thread);
}

static void on_begin(SpanSink *sink, Span *span) {
    ThreadPass *pass = (ThreadPass *)sink;
    Track *track = track_within(pass, span->parent, span->thread);
    uint64_t number = pass->n_spans++;
    if (G_UNLIKELY(track->depth >= MAX_TRACK_DEPTH ||
                   (pass->explicit_times && placement_needs_lane(pass->placement, number))))
        track = tracks_take_lane(pass->layout->tracks, pass->track, OWN_LANE_SPANS, span->begin_ns);
    span->user.number =
        (uintptr_t)track | (pass->explicit_times && placement_has_stray_flows(pass->placement, number));
    track->depth++;

    if (G_UNLIKELY(span->flags & ~PLAIN_FLAGS || track != pass->track)) {
        layout_begin_span(pass->layout, span, track);
        return;
    }
    layout_cover(pass->timeline, span->begin_ns);
    pass->timeline->begin(pass->timeline, track, span->begin_ns, layout_site(pass->layout, span->site));
}

static void on_end(SpanSink *sink, Span *span) {
    ThreadPass *pass = (ThreadPass *)sink;
    Track *track = span_track(span);
    track->depth--;
    sink->stop = pass->timeline->export->output->failed;

    if (span->n_args || span->flags & ~PLAIN_FLAGS || track != pass->track || pass->has_triggers) {
        layout_end_span(pass->layout, span, track);
        if (track != pass->track && track->depth == 0)
            tracks_return_lane(track, span->end_ns);
        return;
    }
    layout_cover(pass->timeline, span->end_ns);
    pass->timeline->end(pass->timeline, track, span->end_ns);
}

static void on_mark(SpanSink *sink, const Moment *at, uint32_t site, const Arg *args, uint32_t n_args) {
    ThreadPass *pass = (ThreadPass *)sink;
    Track *track = track_within(pass, at->span, at->thread);
    layout_add_args(pass->layout, args, n_args);
    layout_write(pass->layout, (Entry){ ENTRY_INSTANT, track, at->ns, layout_site(pass->layout, site) });
}

/* An arrow binds to a slice, so one that has none gets a slice of no length. */
static void write_anchored(ThreadPass *pass, Entry flow) {
    Track *lane = flow.track = tracks_take_lane(pass->layout->tracks, pass->track, OWN_LANE_FLOWS, flow.ns);
    layout_write(pass->layout, (Entry){ ENTRY_BEGIN, lane, flow.ns, flow.site, .derived = true });
    layout_write(pass->layout, flow);
    layout_write(pass->layout, (Entry){ ENTRY_END, lane, flow.ns, flow.site, .derived = true });
    tracks_return_lane(lane, flow.ns);
}

static void on_flow(SpanSink *sink, const Moment *at, uint64_t id, bool outgoing) {
    ThreadPass *pass = (ThreadPass *)sink;
    Entry flow = { outgoing ? ENTRY_FLOW_OUT : ENTRY_FLOW_IN, track_within(pass, at->span, at->thread),
                   at->ns, layout_label(pass->layout, LABEL_FLOW) };
    ArrowRange arrows = arrows_next(pass->arrows);
    for (uint64_t i = 0; i < arrows.count; i++) {
        flow.value = (Value){ VALUE_UINT, .natural = arrow_id(id, arrows.first + i) };
        if (at->span && !(at->span->user.number & STRAY_FLOWS))
            layout_write(pass->layout, flow);
        else
            write_anchored(pass, flow);
    }
}

static void on_gap(SpanSink *sink, const Moment *at, int64_t end_ns, uint64_t n_lost) {
    ThreadPass *pass = (ThreadPass *)sink;
    Track *thread = thread_track(pass, at->thread);
    layout_add_label(pass->layout, LABEL_LOST, (Value){ VALUE_UINT, .natural = n_lost });
    layout_add_label(pass->layout, LABEL_LENGTH, (Value){ VALUE_UINT, .natural = (uint64_t)end_ns - at->ns });
    layout_write_slice(pass->layout, thread, OWN_LANE_GAPS,
                       (Entry){ ENTRY_BEGIN, .ns = at->ns, .site = layout_label(pass->layout, LABEL_GAP) },
                       end_ns);
}

/* A probed function and a manual span may overlap as explicit times do. */
static bool may_overlap(const Layout *layout) {
    for (uint32_t id = 0; id < tables_n_threads(layout->tables); id++)
        if (tables_thread(layout->tables, id)->streams & 1U << STREAM_PROBES)
            return true;
    return layout_has(layout, CHUNK_OP_OFFSET);
}

bool layout_threads(Layout *layout, GError **error) {
    ThreadPass pass = {
        .layout = layout,
        .timeline = layout->timeline,
        .placement = placement_new(),
        .arrows = arrows_new(),
        .explicit_times = may_overlap(layout),
        .has_triggers = layout->triggers->len > 0,
    };
    bool ok = survey(&pass, error);
    pass.sink = (SpanSink){
        .by_thread = true, .begin = on_begin, .end = on_end, .mark = on_mark, .flow = on_flow, .gap = on_gap
    };
    ok = ok && export_walk(layout->timeline->export, &pass.sink, error) && arrows_check(pass.arrows, error);
    placement_free(pass.placement);
    arrows_free(pass.arrows);
    return ok;
}
