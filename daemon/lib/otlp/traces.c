/*
 * A request often reads its headers in a child span, and only then sets its context. Such a child ends before
 * its trace id is known. So a first walk notes the contexts that came late, and the second knows them from
 * each span's begin. A context that is set before the first child needs no note.
 */
#include "daemon/lib/otlp/traces.h"

/* Spans that begin within one step of the clock are told apart by their position in such a run. */
typedef struct Siblings {
    int64_t begin_ns;
    uint64_t n_at_that_time;
} Siblings;

typedef struct TraceNode {
    TracePlace place;
    uint64_t number;        /* counts the begins of a walk */
    TraceContext inherited; /* Span.trace at the begin, or zeroes */
    TraceContext shown;     /* Span.trace at the begin of the first child */
    Siblings children;
} TraceNode;

typedef struct TraceWalk {
    SpanSink sink;
    const Tables *tables;
    TraceVisitor *visitor;     /* NULL in the first walk */
    GHashTable *late_contexts; /* TraceContext by TraceNode.number */
    Siblings *roots;           /* by thread */
    uint64_t n_begun;
} TraceWalk;

/* This is the finaliser of SplitMix64. */
static uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) + UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    hash = (hash ^ hash >> 27) * UINT64_C(0x94d049bb133111eb);
    return hash ^ hash >> 31;
}

static uint64_t identify(const TraceWalk *walk, const Span *span, Siblings *siblings) {
    bool is_tied = siblings->n_at_that_time > 0 && siblings->begin_ns == span->begin_ns;
    *siblings = (Siblings){ span->begin_ns, is_tied ? siblings->n_at_that_time + 1 : 1 };

    const Thread *thread = tables_thread(walk->tables, span->thread);
    const Process *process = tables_process(walk->tables, thread->process);
    uint64_t hash = mix(mix(process->identity, process->pid), g_str_hash(process->host));
    hash = mix(mix(mix(hash, thread->tid), span->begin_ns), span->depth);
    hash = mix(mix(hash, span->async_id), span->track ? span->track->id : 0);
    if (span->parent && span->parent->begin_ns == span->begin_ns)
        hash = mix(hash, ((const TraceNode *)span->parent->user.pointer)->place.span_id);
    hash = mix(hash, g_str_hash(tables_site(walk->tables, span->site)->name));
    /* An id of 0 means "none". */
    return mix(hash, siblings->n_at_that_time) ?: 1;
}

void trace_start_at(TracePlace *place) {
    uint64_t halves[] = { mix(place->span_id, 1), mix(place->span_id, 2) };
    place->context = (TraceContext){ 0 };
    memcpy(place->context.trace_id, halves, sizeof(halves));
}

static TraceContext context_of(const Span *span) {
    return span->trace ? *span->trace : (TraceContext){ 0 };
}

static bool is_same(TraceContext a, TraceContext b) {
    return a.parent_id == b.parent_id && memcmp(a.trace_id, b.trace_id, TRACE_ID_SIZE) == 0;
}

static void enter_trace(TracePlace *place, const TraceContext *context) {
    place->context = *context;
    place->has_given_trace = place->is_entry = true;
}

static void take_own_context(TraceNode *node, const Span *span) {
    if (!node->place.is_entry && !is_same(context_of(span), node->inherited))
        enter_trace(&node->place, span->trace);
}

static void inherit(TraceNode *node, const Span *parent_span) {
    TraceNode *parent = parent_span->user.pointer;
    take_own_context(parent, parent_span);
    node->place.context = parent->place.context;
    node->place.context.parent_id = parent->place.span_id;
    node->place.has_given_trace = parent->place.has_given_trace;
    node->place.is_chosen = parent->place.is_chosen;
}

static void on_begin(SpanSink *sink, Span *span) {
    TraceWalk *walk = (TraceWalk *)sink;
    TraceNode *node = span->user.pointer = g_new0(TraceNode, 1);
    /* A task hangs under the span that created it. */
    const Span *outer = span->parent ?: span->creator;
    TraceNode *parent = outer ? outer->user.pointer : NULL;
    if (parent && parent->children.n_at_that_time == 0)
        parent->shown = context_of(outer);
    node->number = ++walk->n_begun;
    node->inherited = context_of(span);
    node->place.span_id = identify(walk, span, parent ? &parent->children : &walk->roots[span->thread]);
    if (!walk->visitor)
        return;

    const TraceContext *late = g_hash_table_lookup(walk->late_contexts, GSIZE_TO_POINTER(node->number));
    if (parent)
        inherit(node, outer);
    else if (span->trace)
        enter_trace(&node->place, span->trace);
    else
        trace_start_at(&node->place);
    if (late)
        enter_trace(&node->place, late);
    if (walk->visitor->begin)
        walk->visitor->begin(walk->visitor, span, &node->place);
}

static void on_end(SpanSink *sink, Span *span) {
    TraceWalk *walk = (TraceWalk *)sink;
    g_autofree TraceNode *node = span->user.pointer;
    if (walk->visitor) {
        take_own_context(node, span);
        walk->visitor->end(walk->visitor, span, &node->place);
    } else if (span->trace && node->children.n_at_that_time > 0 && !is_same(*span->trace, node->shown)) {
        g_hash_table_insert(walk->late_contexts, GSIZE_TO_POINTER(node->number),
                            g_memdup2(span->trace, sizeof(TraceContext)));
    }
    if (node->place.events)
        g_string_free(node->place.events, true);
}

static void on_mark(SpanSink *sink, const Moment *at, uint32_t site, const Arg *args, uint32_t n_args) {
    TraceVisitor *visitor = ((TraceWalk *)sink)->visitor;
    if (at->span && visitor && visitor->mark)
        visitor->mark(visitor, &((TraceNode *)at->span->user.pointer)->place, at->ns, site, args, n_args);
}

static bool walk_once(const Query *query, Capture *capture, TraceVisitor *visitor, GHashTable *late_contexts,
                      GError **error) {
    const Tables *tables = capture_tables(capture);
    g_autofree Siblings *roots = g_new0(Siblings, tables_n_threads(tables));
    TraceWalk walk = {
        { .begin = on_begin, .end = on_end, .mark = on_mark }, tables, visitor, late_contexts, roots
    };
    return query_walk(query, capture, &walk.sink, error);
}

bool traces_walk(const Query *query, Capture *capture, TraceVisitor *visitor, GError **error) {
    g_autoptr(GHashTable) late_contexts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    bool has_contexts = capture_summary(capture).kinds & 1U << EVENT_CONTEXT;
    return (!has_contexts || walk_once(query, capture, NULL, late_contexts, error)) &&
           walk_once(query, capture, visitor, late_contexts, error);
}
