#include "daemon/lib/export/timeline/layout.h"
#include "daemon/lib/json/own_json.h"

static const char *const label_names[N_LABELS] = {
    OWN_STATE_NAMES,
    [LABEL_GAP] = "lost events",
    [LABEL_FLOW] = "flow",
    [LABEL_BEGIN_UNKNOWN] = "begin unknown",
    [LABEL_END_UNKNOWN] = "end unknown",
    [LABEL_ASYNC_ID] = OWN_ASYNC_ID,
    [LABEL_INCOMPLETE] = "traced.incomplete",
    [LABEL_CLIPPED] = "traced.clipped",
    [LABEL_TRIGGER] = "traced.trigger",
    [LABEL_BUDGET] = OWN_BUDGET,
    [LABEL_EVERY] = OWN_EVERY,
    [LABEL_OVER_BUDGET] = "traced.over_budget",
    [LABEL_LOST] = OWN_LOST,
    [LABEL_LENGTH] = OWN_LENGTH,
    [LABEL_STACK] = OWN_STACK,
};

static char *notice_title(const Notice *notice) {
    const char *kind = notice->kind == PB__NOTICE__KIND__TRIGGER  ? "trigger"
                       : notice->kind == PB__NOTICE__KIND__OUTAGE ? "outage"
                                                                  : "warning";
    return g_strdup_printf("%s: %s", kind, notice->text);
}

/* A label for each notice follows the fixed ones. */
void timeline_init(Timeline *timeline, Export *export) {
    const GPtrArray *notices = tables_notices(export->tables);
    timeline->export = export;
    timeline->first_label = tables_n_sites(export->tables);
    timeline->n_sites = timeline->first_label + N_LABELS + notices->len;
    timeline->min_ns = INT64_MAX;
    timeline->max_ns = INT64_MIN;
    timeline->labels = g_new(Site, N_LABELS + notices->len);
    for (guint i = 0; i < N_LABELS + notices->len; i++) {
        pb__site__init(&timeline->labels[i]);
        timeline->labels[i].category = i == LABEL_BEGIN_UNKNOWN || i == LABEL_END_UNKNOWN ? "" : "traced";
        timeline->labels[i].name =
            i < N_LABELS ? g_strdup(label_names[i]) : notice_title(notices->pdata[i - N_LABELS]);
    }
}

void timeline_clear(Timeline *timeline) {
    for (uint32_t i = 0; i < timeline->n_sites - timeline->first_label; i++)
        g_free(timeline->labels[i].name);
    g_clear_pointer(&timeline->labels, g_free);
}

const Site *timeline_site(const Timeline *timeline, uint32_t id) {
    return id < timeline->first_label ? tables_site(timeline->export->tables, id)
                                      : &timeline->labels[id - timeline->first_label];
}

static void write_notices(Layout *layout) {
    Timeline *timeline = layout->timeline;
    const GPtrArray *notices = tables_notices(layout->tables);
    const Query *query = timeline->export->query;
    int64_t from_ns = query->from ? timeline->min_ns : INT64_MIN,
            to_ns = query->to ? timeline->max_ns : INT64_MAX;
    layout_focus(layout, NULL);

    for (guint i = 0; i < notices->len; i++) {
        const Notice *notice = notices->pdata[i];
        int64_t end_ns = notice->has_end_ns ? MAX(notice->end_ns, notice->begin_ns) : notice->begin_ns;
        if (notice->has_begin_ns && (end_ns < from_ns || notice->begin_ns > to_ns))
            continue;
        Track *thread = notice->thread ? tracks_find_thread(layout->tracks, notice->thread) : NULL;
        if (timeline->notice)
            timeline->notice(timeline, notice, thread);
        if (notice->has_begin_ns)
            layout_write_slice(layout, thread ?: tracks_capture(layout->tracks), OWN_LANE_NOTICES,
                               (Entry){ ENTRY_BEGIN, .ns = notice->begin_ns,
                                        .site = layout_label(layout, N_LABELS) + i, .derived = true },
                               end_ns);
    }
}

static GPtrArray *find_triggers(const Tables *tables) {
    const GPtrArray *notices = tables_notices(tables);
    GPtrArray *triggers = g_ptr_array_new();
    for (guint i = 0; i < notices->len; i++) {
        Notice *notice = notices->pdata[i];
        if (notice->kind == PB__NOTICE__KIND__TRIGGER && notice->site && notice->has_begin_ns)
            g_ptr_array_add(triggers, notice);
    }
    return triggers;
}

bool timeline_write(Timeline *timeline, GError **error) {
    g_autoptr(GPtrArray) triggers = find_triggers(timeline->export->tables);
    g_autoptr(GArray) args = g_array_new(false, false, sizeof(Arg));
    g_autofree uint32_t *ranks = g_new0(uint32_t, timeline->n_sites);
    Layout layout = { timeline,
                      timeline->export->tables,
                      capture_summary(timeline->export->capture).kinds,
                      tracks_new(timeline),
                      triggers,
                      args,
                      ranks };

    bool ok = layout_threads(&layout, error) && layout_states(&layout, error) &&
              layout_samples(&layout, error) && layout_async_spans(&layout, error) &&
              layout_counters(&layout, error);
    if (ok)
        write_notices(&layout);
    tracks_free(layout.tracks);
    return ok;
}

static void skip_track(G_GNUC_UNUSED Timeline *timeline, G_GNUC_UNUSED Track *track) {
}

static void skip_entry(G_GNUC_UNUSED Timeline *timeline, G_GNUC_UNUSED const Entry *entry) {
}

static void skip_begin(G_GNUC_UNUSED Timeline *timeline, G_GNUC_UNUSED Track *track, G_GNUC_UNUSED int64_t ns,
                       G_GNUC_UNUSED uint32_t site) {
}

static void skip_end(G_GNUC_UNUSED Timeline *timeline, G_GNUC_UNUSED Track *track, G_GNUC_UNUSED int64_t ns) {
}

bool timeline_find_origin(Export *export, int64_t limit_ns, int64_t *ret_ns, GError **error) {
    CaptureSummary summary = capture_summary(export->capture);
    *ret_ns = 0;
    if (summary.begin_ns >= 0 && summary.end_ns <= limit_ns)
        return true;

    /* The index knows neither what the query keeps nor when the spans began that were open at its start. */
    Timeline dry_run = { skip_track, skip_entry, skip_begin, skip_end };
    timeline_init(&dry_run, export);
    bool ok = timeline_write(&dry_run, error);
    if (dry_run.min_ns < 0 || dry_run.max_ns > limit_ns)
        *ret_ns = dry_run.min_ns;
    timeline_clear(&dry_run);
    return ok;
}
