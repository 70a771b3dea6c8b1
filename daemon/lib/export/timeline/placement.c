#include "daemon/lib/export/timeline/placement.h"

/* Children of one span that are remembered singly; more are merged into blocks. */
#define MAX_CHILDREN 4096

enum {
    NEEDS_LANE = 1,
    STRAY_FLOWS = 2,
    BITS_PER_SPAN = 2,
    SPANS_PER_BYTE = 4,
};

/* The time that a child, or a block of children, takes up in its parent. */
typedef struct Child {
    int64_t begin_ns, end_ns;
    uint64_t first, last;
    bool yields; /* to a sibling whose times are the clock's */
} Child;

typedef struct Frame {
    uint64_t span;
    guint first_child;
    int64_t first_flow_ns, last_flow_ns;
} Frame;

struct Placement {
    uint64_t n_spans;
    uint32_t thread;
    GArray *frames;   /* the open spans, above one for the thread */
    GArray *children; /* of each frame in turn, by time; they do not overlap */
    GArray *verdicts; /* reaches only to the last span that has one */
};

static void push_frame(Placement *placement, uint64_t span) {
    Frame frame = { span, placement->children->len, INT64_MAX, INT64_MIN };
    g_array_append_val(placement->frames, frame);
}

static Frame *top_frame(const Placement *placement) {
    return &g_array_index(placement->frames, Frame, placement->frames->len - 1);
}

Placement *placement_new(void) {
    Placement *placement = g_new0(Placement, 1);
    placement->frames = g_array_new(false, false, sizeof(Frame));
    placement->children = g_array_new(false, false, sizeof(Child));
    placement->verdicts = g_array_new(false, true, 1);
    push_frame(placement, 0);
    return placement;
}

void placement_free(Placement *placement) {
    g_array_unref(placement->frames);
    g_array_unref(placement->children);
    g_array_unref(placement->verdicts);
    g_free(placement);
}

static void add_verdict(Placement *placement, uint64_t span, unsigned verdict) {
    if (span / SPANS_PER_BYTE >= placement->verdicts->len)
        g_array_set_size(placement->verdicts, span / SPANS_PER_BYTE + 1);
    g_array_index(placement->verdicts, uint8_t, span / SPANS_PER_BYTE) |=
        verdict << span % SPANS_PER_BYTE * BITS_PER_SPAN;
}

static bool has_verdict(const Placement *placement, uint64_t span, unsigned verdict) {
    return span / SPANS_PER_BYTE < placement->verdicts->len &&
           g_array_index(placement->verdicts, uint8_t, span / SPANS_PER_BYTE) &
               verdict << span % SPANS_PER_BYTE * BITS_PER_SPAN;
}

bool placement_needs_lane(const Placement *placement, uint64_t span) {
    return has_verdict(placement, span, NEEDS_LANE);
}

bool placement_has_stray_flows(const Placement *placement, uint64_t span) {
    return has_verdict(placement, span, STRAY_FLOWS);
}

static Child *child_at(const Placement *placement, guint index) {
    return &g_array_index(placement->children, Child, index);
}

static void evict(Placement *placement, const Child *child) {
    for (uint64_t span = child->first; span <= child->last; span++)
        add_verdict(placement, span, NEEDS_LANE);
}

static void merge_children(Placement *placement, guint from, guint to) {
    if (to - from < 2)
        return;
    Child *block = child_at(placement, from);
    for (guint i = from + 1; i < to; i++) {
        const Child *child = child_at(placement, i);
        *block = (Child){ block->begin_ns, child->end_ns, MIN(block->first, child->first),
                          MAX(block->last, child->last) };
    }
    g_array_remove_range(placement->children, from + 1, to - from - 1);
}

/* The first sibling that ends after `ns`. */
static guint find_sibling(const Placement *placement, guint low, int64_t ns) {
    guint high = placement->children->len;
    if (low == high || child_at(placement, high - 1)->end_ns <= ns)
        return high;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (child_at(placement, middle)->end_ns <= ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Viewers keep the file's order among equal times, so a span may touch an earlier sibling only from behind.
 */
static void add_child(Placement *placement, const Child *child) {
    guint first = top_frame(placement)->first_child, from = find_sibling(placement, first, child->begin_ns),
          to = from;
    for (; to < placement->children->len && child_at(placement, to)->begin_ns <= child->end_ns; to++)
        if (child->yields || !child_at(placement, to)->yields) {
            evict(placement, child);
            return;
        }

    for (guint i = from; i < to; i++)
        evict(placement, child_at(placement, i));
    if (to > from)
        g_array_remove_range(placement->children, from, to - from);
    g_array_insert_vals(placement->children, from, child, 1);
    if (placement->children->len - first > MAX_CHILDREN) {
        merge_children(placement, from + 1, placement->children->len);
        merge_children(placement, first, from);
    }
}

void placement_begin(Placement *placement) {
    push_frame(placement, placement->n_spans++);
}

void placement_flow(Placement *placement, int64_t ns) {
    Frame *frame = top_frame(placement);
    frame->first_flow_ns = MIN(frame->first_flow_ns, ns);
    frame->last_flow_ns = MAX(frame->last_flow_ns, ns);
}

void placement_end(Placement *placement, const Span *span) {
    Frame frame = *top_frame(placement);
    if (frame.first_flow_ns < span->begin_ns || frame.last_flow_ns > span->end_ns)
        add_verdict(placement, frame.span, STRAY_FLOWS);
    for (guint i = frame.first_child; i < placement->children->len; i++)
        if (child_at(placement, i)->end_ns > span->end_ns)
            evict(placement, child_at(placement, i));
    g_array_set_size(placement->children, frame.first_child);
    g_array_set_size(placement->frames, placement->frames->len - 1);

    if (!span->parent && span->thread != placement->thread) {
        g_array_set_size(placement->children, 0);
        placement->thread = span->thread;
    }
    Child child = { span->begin_ns, span->end_ns, frame.span, frame.span, span->flags & SPAN_EXPLICIT_TIME };
    if (span->parent && span->begin_ns < span->parent->begin_ns)
        evict(placement, &child);
    else
        add_child(placement, &child);
}
