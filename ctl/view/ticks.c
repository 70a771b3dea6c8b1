/*
 * The ticks view: each slow or due tick, and then the loops' statistics. A capture may hold any number of
 * such ticks, so the view prints as it walks instead of keeping rows.
 */
#include "ctl/view/loops.h"
#include "ctl/view/result.h"
#include "daemon/lib/report/view.h"

typedef struct TickReport {
    const Report *report;
    const Ticks *ticks;
    Json *json; /* This is NULL until there is something to print, since the walk may refuse the query. */
} TickReport;

static Json *json_of(TickReport *state) {
    if (!state->json)
        json_open_array(state->json = json_begin(false), "ticks");
    return state->json;
}

static void report_tick(void *context, const TickLoop *loop, const Span *tick) {
    TickReport *state = context;
    if (!tick_is_slow(tick) && (!tick_is_due(loop) || state->report->query.slow_ticks))
        return;
    if (!state->report->json) {
        tick_print(state->ticks, loop, tick, state->report->time_unit);
        return;
    }
    json_open_object(json_of(state), NULL);
    tick_put_json(state->json, state->ticks, loop, tick);
    json_close_object(state->json);
}

static int64_t *find_thread_ends(Capture *capture) {
    uint32_t n_threads = tables_n_threads(capture_tables(capture));
    int64_t *ends_ns = g_new(int64_t, n_threads);
    for (uint32_t i = 0; i < n_threads; i++)
        ends_ns[i] = INT64_MIN;
    const GArray *chunks = capture_chunks(capture);
    for (guint i = 0; i < chunks->len; i++) {
        const ChunkInfo *info = &g_array_index(chunks, ChunkEntry, i).info;
        if (info->thread < n_threads)
            ends_ns[info->thread] = MAX(ends_ns[info->thread], info->max_ns);
    }
    return ends_ns;
}

/* --min-duration and --slow-ticks choose what is printed here; the statistics take everything. */
static bool run(const Report *report, Result *result, GError **error) {
    g_autoptr(Ticks) ticks = ticks_new();
    g_autofree int64_t *thread_ends_ns = find_thread_ends(report->capture);
    TickReport state = { report, ticks };
    Query query = report->query;
    ticks->tables = capture_tables(report->capture);
    ticks->on_tick = report_tick;
    ticks->context = &state;
    ticks->thread_ends_ns = thread_ends_ns;
    ticks->min_duration_ns = query.min_duration_ns;
    query.min_duration_ns = query.slow_ticks = 0;
    if (!query_walk(&query, report->capture, &ticks->sink, error))
        return false;

    g_autoptr(GPtrArray) loops = loops_in_order(ticks);
    g_autoptr(Result) summary = result_new();
    loops_fill(summary, ticks, loops);
    if (report->json) {
        json_close_array(json_of(&state));
        row_put_json(state.json, summary->root);
        json_end(state.json);
    } else {
        loops_print_names(ticks, loops, report->time_unit);
        result_print(summary, false, report->time_unit);
    }
    ticks_say_caveats(ticks);
    if (loops->len == 0)
        result_warn(result,
                    "found no complete tick in %s; a program marks a pass of its loop with TRACED_TICK",
                    capture_label(report->capture));
    return true;
}

const View view_ticks = { .name = "ticks", .options = "", .run = run };
