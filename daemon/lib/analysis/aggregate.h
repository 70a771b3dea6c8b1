/*
 * The aggregate tree: a sink that keeps one node for each call path, so that siblings of one name merge.
 * Async spans and sampled stacks start at the top, in nodes of their own kinds. Synthetic threads are left
 * out. It uses span->user, which points to the span's node from the begin on.
 */
#pragma once

#include "daemon/lib/analysis/tally.h"

typedef enum NodeKind {
    NODE_ROOT,
    NODE_THREAD, /* only below the root of a tree by thread */
    NODE_SPAN,
    NODE_ASYNC,
    NODE_FRAME, /* of sampled stacks */
} NodeKind;

typedef struct Node Node;
struct Node {
    Tally tally; /* of the root and of a thread: the totals of its children, after aggregate_finish() */
    Node *parent, *first_child, *last_child, *previous, *next; /* children are in first-seen order */
    NodeKind kind;
    uint32_t name;  /* a tables_name_id(), or a thread's id */
    uint32_t id;    /* the index in `nodes`, greater than the parent's: a key for data kept on the side */
    uint32_t depth; /* the root's is 0 */

    /* See aggregate_fold_recursion(). */
    Node *folded_into;
    bool has_folded_calls;
};

typedef struct Aggregate {
    SpanSink sink;
    const Tables *tables;
    bool by_thread;
    Node *root;
    GPtrArray *nodes;
    Totals totals; /* after aggregate_finish() */
} Aggregate;

Aggregate *aggregate_new(const Tables *tables, bool by_thread);
void aggregate_free(Aggregate *aggregate);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Aggregate, aggregate_free)

/* Sums up the root, the threads and the totals. May be called again after more spans. */
void aggregate_finish(Aggregate *aggregate);

/* The child of that kind and name: the first gives NULL where there is none, the second adds it. */
Node *aggregate_find(const Aggregate *aggregate, const Node *parent, NodeKind kind, uint32_t name);
Node *aggregate_child(Aggregate *aggregate, Node *parent, NodeKind kind, uint32_t name);
/* The node that a thread's outermost spans go under. A synthetic thread's is not linked into the tree. */
Node *aggregate_top(Aggregate *aggregate, uint32_t thread);
const char *aggregate_name(const Aggregate *aggregate, const Node *node);
/* From the first begin to the last end of a thread's spans, gaps included. */
int64_t aggregate_thread_extent(const Aggregate *aggregate, uint32_t thread);

/* Orders the children of every node. The function gets two `Node *`; ties keep their order. */
void aggregate_sort(Aggregate *aggregate, GCompareDataFunc compare, void *context);

/* The next node below `top`, parents first, that is not a descendant of this one. */
static inline Node *node_after(const Node *node, const Node *top) {
    while (node != top && !node->next)
        node = node->parent;
    return node == top ? NULL : node->next;
}

/* for (Node *node = top->first_child; node; node = node_next(node, top)) visits parents first. */
static inline Node *node_next(const Node *node, const Node *top) {
    return node->first_child ?: node_after(node, top);
}
