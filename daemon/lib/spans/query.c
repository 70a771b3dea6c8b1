#include "daemon/lib/spans/query.h"

#include "daemon/lib/spans/slow_ticks.h"
#include "daemon/lib/spans/span_filter.h"
#include "daemon/lib/spans/walk.h"

bool query_walk(const Query *query, Capture *capture, SpanSink *sink, GError **error) {
    g_autoptr(Selection) selection = selection_new(query, capture, error);
    if (!selection)
        return false;

    if (query->slow_ticks)
        slow_ticks_find(capture, selection);

    if (query_selects_all(query) && !sink->async_only && !sink->runs_only &&
        !(sink->by_thread && sink->watermark)) {
        walk_chunks(capture, selection, sink);
        return true;
    }
    g_autoptr(SpanFilter) filter = span_filter_new(selection, capture_tables(capture), sink);
    walk_chunks(capture, selection, span_filter_input(filter));
    span_filter_finish(filter);
    return true;
}
