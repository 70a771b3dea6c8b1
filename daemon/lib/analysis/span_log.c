#include "daemon/lib/analysis/span_log.h"

#define FIRST_CAPACITY 8
#define N_MAGNITUDES 65

void span_log_clear(SpanLog *log) {
    g_free(log->spans);
    *log = (SpanLog){ .limit = log->limit };
}

static unsigned magnitude(const LoggedSpan *span) {
    return g_bit_storage(span->length_ns);
}

/* Among spans of one magnitude the earliest to end go first, so a child never outlasts its parent. */
static void drop_shortest(SpanLog *log) {
    uint32_t n_old = log->n_spans - log->n_spans / 4, n_to_drop = n_old / 2, counts[N_MAGNITUDES] = { 0 };
    for (uint32_t i = 0; i < n_old; i++)
        counts[magnitude(&log->spans[i])]++;
    unsigned border = 0;
    while (counts[border] < n_to_drop)
        n_to_drop -= counts[border++];

    uint32_t n_kept = 0;
    for (uint32_t i = 0; i < log->n_spans; i++) {
        unsigned own = i < n_old ? magnitude(&log->spans[i]) : N_MAGNITUDES;
        if (own == border && n_to_drop > 0)
            n_to_drop--;
        else if (own >= border)
            log->spans[n_kept++] = log->spans[i];
    }
    log->n_spans = n_kept;
}

void span_log_make_room(SpanLog *log) {
    if (log->capacity == log->limit) {
        drop_shortest(log);
        return;
    }
    log->capacity = CLAMP(2 * log->capacity, FIRST_CAPACITY, log->limit);
    log->spans = g_renew(LoggedSpan, log->spans, log->capacity);
}

SpanTree *span_log_cut(const SpanLog *log, const Span *span) {
    uint32_t first = log->n_spans;
    while (first > 0 && log->spans[first - 1].order > span->user.number)
        first--;
    uint32_t n_inside = log->n_spans - first;

    SpanTree *tree = g_malloc(sizeof(SpanTree) + (n_inside + 1) * sizeof(LoggedSpan));
    tree->n_left_out = MAX(log->n_begun, span->user.number + n_inside) - span->user.number - n_inside;
    tree->n_spans = n_inside + 1;
    tree->spans[0] = logged_span(span);
    if (n_inside > 0)
        memcpy(tree->spans + 1, log->spans + first, n_inside * sizeof(LoggedSpan));
    return tree;
}

static int compare_order(const void *a, const void *b) {
    uint64_t first = ((const LoggedSpan *)a)->order, second = ((const LoggedSpan *)b)->order;
    return (first > second) - (first < second);
}

void span_tree_sort(SpanTree *tree) {
    qsort(tree->spans, tree->n_spans, sizeof(LoggedSpan), compare_order);
}

int64_t span_tree_whole(const SpanTree *tree) {
    int64_t self_ns = 0;
    for (uint32_t i = 0; i < tree->n_spans; i++)
        add_length(&self_ns, tree->spans[i].self_ns);
    return MAX(self_ns, tree->spans[0].length_ns);
}
