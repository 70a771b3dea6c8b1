#include "daemon/tree/query.h"

#include "daemon/tree/builder.h"

const Option query_options[] = {
    { "from", 0, OPTION_TEXT, offsetof(Query, from), "TIME",
      "start at an offset (1.5s) or a time of day (14:03:07.25)" },
    { "to", 0, OPTION_TEXT, offsetof(Query, to), "TIME", "end there; spans that reach outside are clipped" },
    { "pid", 'p', OPTION_LIST, offsetof(Query, pids), "PID", "only this process; may repeat" },
    { "unit", 'u', OPTION_LIST, offsetof(Query, units), "UNIT",
      "only this systemd unit (a glob); may repeat" },
    { "thread", 0, OPTION_LIST, offsetof(Query, threads), "NAME|TID",
      "only this thread (a glob); may repeat" },
    { "category", 0, OPTION_LIST, offsetof(Query, categories), "LIST",
      "only these categories (globs; -NAME excludes)" },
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

bool query_walk(G_GNUC_UNUSED const Query *query, Capture *capture, SpanSink *sink,
                G_GNUC_UNUSED GError **error) {
    g_autoptr(Builder) builder = builder_new(capture_tables(capture), sink);
    const GArray *chunks = capture_chunks(capture);
    builder_start_counters(builder, capture_summary(capture).begin_ns);
    for (guint i = 0; i < chunks->len && !sink->stop; i++) {
        builder_advance(builder, g_array_index(chunks, ChunkEntry, i).info.base_ns);
        g_autofree Chunk *chunk = capture_read_chunk(capture, i);
        if (chunk)
            builder_add_chunk(builder, chunk);
    }
    builder_finish(builder);
    return true;
}
