#include "daemon/lib/spans/query.h"

#include "daemon/lib/spans/span_filter.h"
#include "daemon/lib/spans/walk.h"

const Option query_options[] = {
    { "from", 0, OPTION_TEXT, offsetof(Query, from), "TIME",
      "start at an offset (1.5s) or a time of day (14:03:07.25)" },
    { "to", 0, OPTION_TEXT, offsetof(Query, to), "TIME", "end there; spans that reach outside are clipped" },
    { "pid", 'p', OPTION_LIST, offsetof(Query, pids), "PID", "only this process; may repeat" },
    { "unit", 'u', OPTION_LIST, offsetof(Query, units), "GLOB", "only this systemd unit; may repeat" },
    { "thread", 0, OPTION_LIST, offsetof(Query, threads), "GLOB|TID", "only this thread; may repeat" },
    { "category", 0, OPTION_LIST, offsetof(Query, categories), "GLOB,...",
      "only these categories; '-' before one excludes it" },
    { "filter", 0, OPTION_LIST, offsetof(Query, filters), "REGEX",
      "only names that match as a whole; may repeat" },
    { "min-duration", 0, OPTION_DURATION, offsetof(Query, min_duration_ns), "TIME",
      "only spans at least this long" },
    { "slow-ticks", 0, OPTION_FLAG, offsetof(Query, slow_ticks), NULL,
      "only ticks over their budget, with their trees" },
    { NULL },
};

void query_clear(Query *query) {
    options_clear(query_options, query);
}

bool query_selects_all(const Query *query) {
    return !query->from && !query->to && !query->pids && !query->threads && !query->units &&
           !query->categories && !query->filters && query->min_duration_ns == 0 && !query->slow_ticks &&
           !query->spans_only;
}

typedef struct TickFinder {
    SpanSink sink;
    Selection *selection;
} TickFinder;

static void note_if_slow(SpanSink *sink, Span *span) {
    if (span->flags & SPAN_TICK && span->tick_budget_ns > 0 && span_length(span) > span->tick_budget_ns)
        selection_add_slow_tick(((TickFinder *)sink)->selection, span);
}

bool query_walk(const Query *query, Capture *capture, SpanSink *sink, GError **error) {
    g_autoptr(Selection) selection = selection_new(query, capture, error);
    if (!selection)
        return false;

    /* Only a tick's end shows that it was slow, and its tree may be too large to hold, so it takes two walks.
     */
    if (query->slow_ticks)
        walk_chunks(
            capture, selection,
            &(TickFinder){ { .end = note_if_slow, .by_thread = true, .ignores_args = true }, selection }
                 .sink);

    if (query_selects_all(query) && !sink->async_only && !(sink->by_thread && sink->watermark)) {
        walk_chunks(capture, selection, sink);
        return true;
    }
    g_autoptr(SpanFilter) filter = span_filter_new(selection, capture_tables(capture), sink);
    walk_chunks(capture, selection, span_filter_input(filter));
    span_filter_finish(filter);
    return true;
}
