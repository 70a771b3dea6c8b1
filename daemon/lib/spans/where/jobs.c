/*
 * The receiving end of a flow may arrive before the sending end, so one walk builds a graph, and the choice
 * then spreads through it. The nodes are the tasks and the spans that have flows, with their ancestors. An
 * edge leads from a parent to its child, from a creator to its task, and from a sender to its receiver.
 */
#include "daemon/lib/spans/where/jobs.h"

#include "daemon/lib/spans/walk.h"

typedef struct JobNode {
    ChoiceEntry entry;
    uint32_t first_edge; /* Nodes and edges are numbered from 1, so that 0 means none. */
    uint32_t task;       /* the node of the task that the span is inside */
    bool is_chosen, is_job;
} JobNode;

typedef struct JobEdge {
    uint32_t to, next;
} JobEdge;

typedef struct FlowEnd {
    uint64_t id;
    int64_t ns;
    uint32_t node;
    bool outgoing;
} FlowEnd;

typedef struct JobGraph {
    SpanSink sink;
    Choice *choice;
    GArray *nodes, *edges, *flows;
} JobGraph;

static JobNode *node_at(const JobGraph *graph, uint32_t number) {
    return &g_array_index(graph->nodes, JobNode, number - 1);
}

static void add_edge(JobGraph *graph, uint32_t from, uint32_t to) {
    JobEdge edge = { to, node_at(graph, from)->first_edge };
    node_at(graph, from)->first_edge = g_array_append_val(graph->edges, edge)->len;
}

/* `user` holds the number of the span's node. */
static uint32_t node_of(JobGraph *graph, Span *innermost) {
    uint32_t child = 0;
    for (Span *span = innermost; span; span = span->parent) {
        bool is_known = span->user.number;
        if (!is_known) {
            JobNode node = { choice_entry(graph->choice->tables, span, graph->choice->full_mask),
                             .is_chosen = choice_has(graph->choice, span) };
            span->user.number = g_array_append_val(graph->nodes, node)->len;
        }
        if (child)
            add_edge(graph, span->user.number, child);
        if (is_known)
            break;
        child = span->user.number;
    }
    return innermost->user.number;
}

static void add_job(JobGraph *graph, uint32_t from, uint32_t job) {
    add_edge(graph, from, job);
    node_at(graph, job)->is_job = true;
}

static void on_begin(SpanSink *sink, Span *span) {
    JobGraph *graph = (JobGraph *)sink;
    if (span->creator)
        add_job(graph, node_of(graph, span->creator), node_of(graph, span));
}

static void note_task(JobGraph *graph, Span *span) {
    uint32_t number = node_of(graph, span);
    while (span->parent)
        span = span->parent;
    node_at(graph, number)->task = span->user.number;
}

static void on_end(SpanSink *sink, Span *span) {
    if (span->track && span->parent && (span->user.number || choice_find(((JobGraph *)sink)->choice, span)))
        note_task((JobGraph *)sink, span);
    if (span->user.number)
        node_at((JobGraph *)sink, span->user.number)->entry.end_ns = span->end_ns;
}

static void on_flow(SpanSink *sink, const Moment *at, uint64_t id, bool outgoing) {
    JobGraph *graph = (JobGraph *)sink;
    FlowEnd end = { id, at->ns, at->span ? node_of(graph, at->span) : 0, outgoing };
    g_array_append_val(graph->flows, end);
}

static int compare_flow_ends(const void *left, const void *right) {
    const FlowEnd *a = left, *b = right;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    if (a->ns != b->ns)
        return a->ns < b->ns ? -1 : 1;
    return b->outgoing - a->outgoing;
}

/* Programs reuse ids, so a flow comes from the latest sender. A receiver that began earlier is a worker's
 * loop. */
static void join_flows(JobGraph *graph) {
    g_array_sort(graph->flows, compare_flow_ends);
    const FlowEnd *sent = NULL;
    for (guint i = 0; i < graph->flows->len; i++) {
        const FlowEnd *end = &g_array_index(graph->flows, FlowEnd, i);
        if (end->outgoing)
            sent = end;
        else if (sent && sent->id == end->id && sent->node && end->node &&
                 node_at(graph, end->node)->entry.begin_ns >= sent->ns)
            add_job(graph, sent->node, end->node);
    }
}

static void spread(JobGraph *graph) {
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t number = 1; number <= graph->nodes->len; number++)
        if (node_at(graph, number)->is_chosen)
            g_array_append_val(pending, number);
    for (guint i = 0; i < pending->len; i++)
        for (uint32_t next = node_at(graph, g_array_index(pending, uint32_t, i))->first_edge; next;) {
            JobEdge edge = g_array_index(graph->edges, JobEdge, next - 1);
            JobNode *node = node_at(graph, edge.to);
            next = edge.next;
            if (node->is_chosen)
                continue;
            node->is_chosen = true;
            g_array_append_val(pending, edge.to);
            if (node->is_job)
                g_array_append_val(graph->choice->entries, node->entry);
        }
}

/* Where tasks come as their runs, a chosen span needs the run around it, so its task gets an entry too. */
static void note_holding_tasks(JobGraph *graph) {
    for (guint i = 0; i < graph->nodes->len; i++) {
        const JobNode *node = &g_array_index(graph->nodes, JobNode, i);
        if (!node->task || !node->is_chosen)
            continue;
        ChoiceEntry entry = node_at(graph, node->task)->entry;
        entry.mask = 0;
        g_array_append_val(graph->choice->entries, entry);
    }
}

void choose_jobs(Choice *choice, const Capture *capture, const Selection *everything) {
    g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(JobNode));
    g_autoptr(GArray) edges = g_array_new(false, false, sizeof(JobEdge));
    g_autoptr(GArray) flows = g_array_new(false, false, sizeof(FlowEnd));
    JobGraph graph = { { .begin = on_begin, .end = on_end, .flow = on_flow, .ignores_args = true },
                       choice,
                       nodes,
                       edges,
                       flows };
    walk_chunks(capture, everything, &graph.sink);
    join_flows(&graph);
    spread(&graph);
    note_holding_tasks(&graph);
    choice_sort(choice);
}
