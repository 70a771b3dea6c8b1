/*
 * Only a tick's end shows that it was slow, and its tree may be too large to hold, so the ticks take a walk
 * of their own. Each further walk notes the flows that the chosen spans send, and chooses the spans that
 * receive the flows noted so far. The walks stop when one of them finds nothing new.
 */
#include "daemon/lib/spans/slow_ticks.h"

#include "daemon/lib/spans/walk.h"

/* Two walks follow a chain of jobs at least one flow further. */
#define MAX_WALKS 8

typedef struct Finder {
    SpanSink sink;
    Selection *selection;
    GHashTable *sent; /* a GArray of SentFlow, by the flow's id */
    bool has_grown;
} Finder;

/* Programs reuse ids, so a flow counts only if it is received before its tick has ended. */
typedef struct SentFlow {
    int64_t sent_ns, tick_end_ns;
} SentFlow;

static void note_if_slow(SpanSink *sink, Span *span) {
    if (span->flags & SPAN_TICK && span->tick_budget_ns > 0 && span_length(span) > span->tick_budget_ns)
        selection_add_slow_tick(((Finder *)sink)->selection, span, span->end_ns);
}

/* `user` holds the end of the slow tick that a span works for, or 0. */
static void on_begin(SpanSink *sink, Span *span) {
    const Span *outer = span->parent ?: span->creator;
    span->user.number = outer ? outer->user.number : 0;
    if (!span->user.number)
        span->user.number = selection_slow_tick_end(((Finder *)sink)->selection, span);
}

static void note_sent(Finder *finder, uint64_t id, SentFlow flow) {
    GArray *flows = g_hash_table_lookup(finder->sent, GSIZE_TO_POINTER(id));
    if (!flows)
        g_hash_table_insert(finder->sent, GSIZE_TO_POINTER(id),
                            flows = g_array_new(false, false, sizeof(SentFlow)));
    for (guint i = 0; i < flows->len; i++)
        if (g_array_index(flows, SentFlow, i).tick_end_ns == flow.tick_end_ns)
            return;
    g_array_append_val(flows, flow);
    finder->has_grown = true;
}

/* A span that began before the flow was sent is a worker's loop, and not the job. */
static void note_received(Finder *finder, const Moment *at, uint64_t id) {
    const GArray *flows = g_hash_table_lookup(finder->sent, GSIZE_TO_POINTER(id));
    for (guint i = 0; flows && i < flows->len; i++) {
        const SentFlow *flow = &g_array_index(flows, SentFlow, i);
        if (at->span->begin_ns >= flow->sent_ns && at->ns <= flow->tick_end_ns) {
            selection_add_slow_tick(finder->selection, at->span, flow->tick_end_ns);
            at->span->user.number = flow->tick_end_ns;
            return;
        }
    }
}

static void on_flow(SpanSink *sink, const Moment *at, uint64_t id, bool outgoing) {
    if (at->span && outgoing && at->span->user.number)
        note_sent((Finder *)sink, id, (SentFlow){ at->ns, (int64_t)at->span->user.number });
    else if (at->span && !outgoing && !at->span->user.number)
        note_received((Finder *)sink, at, id);
}

void slow_ticks_find(const Capture *capture, Selection *selection) {
    g_autoptr(GHashTable) sent = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    Finder finder = { { .end = note_if_slow, .ignores_args = true }, selection, sent };
    walk_chunks(capture, selection, &finder.sink);

    finder.sink = (SpanSink){ .begin = on_begin, .flow = on_flow, .ignores_args = true };
    finder.has_grown = capture_summary(capture).kinds & 1U << EVENT_FLOW_IN;
    for (int i = 0; i < MAX_WALKS && finder.has_grown; i++) {
        finder.has_grown = false;
        walk_chunks(capture, selection, &finder.sink);
    }
}
