/* Streams the rows of one of schema.h's tables. */
#pragma once

#include "daemon/lib/sql/cells.h"

/* A consumer embeds this as its first member. */
typedef struct SqlSink SqlSink;
struct SqlSink {
    /* The row and its subject, which sql_cell() takes, are valid during the call. */
    void (*row)(SqlSink *sink, const SqlRow *row, const void *subject);
    bool stop;       /* The sink sets this to end the scan early. */
    uint64_t n_lost; /* The scan of spans adds the events that were lost among them. */
    /* The sink needs no row that starts later than this, so the scan may end early. */
    bool has_last_start;
    int64_t last_start_ns;
};

/*
 * Returns a number below 2^62 that is a hash of the capture's identity and of `selection`, which describes
 * the query. Span ids count up from it, so those of different captures all but never meet.
 */
int64_t sql_capture_id(const Capture *capture, const char *selection);
/* Every table gives a span the same id, as long as the query is the same. */
bool sql_scan(const SqlContext *context, SqlTableId table, const Query *query, Capture *capture,
              SqlSink *sink, GError **error);
