#include "daemon/lib/spans/held_queue.h"

/* A run starts small and the next is twice as long, so that events out of order take little room. */
#define MAX_RUN_CAPACITY 1024

typedef struct HeldRun {
    uint64_t number;
    uint32_t first, end, capacity;
    Held events[];
} HeldRun;

static bool is_earlier(const HeldRun *a, const HeldRun *b) {
    int64_t a_ns = a->events[a->first].ns, b_ns = b->events[b->first].ns;
    return a_ns < b_ns || (a_ns == b_ns && a->number < b->number);
}

static void add_run(HeldQueue *queue, int64_t ns, uint32_t capacity) {
    HeldRun *run = queue->newest = g_malloc(sizeof(HeldRun) + capacity * sizeof(Held));
    *run = (HeldRun){ queue->n_runs_made++, .capacity = capacity };
    run->events[0].ns = ns;
    if (queue->n_runs == queue->capacity) {
        queue->capacity = MAX(queue->capacity * 2, 16);
        queue->heap = g_renew(HeldRun *, queue->heap, queue->capacity);
    }

    size_t hole = queue->n_runs++;
    for (; hole > 0 && is_earlier(run, queue->heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        queue->heap[hole] = queue->heap[(hole - 1) / 2];
    queue->heap[hole] = run;
}

Held *held_queue_push(HeldQueue *queue, int64_t ns) {
    const HeldRun *run = queue->newest;
    if (!run || ns < run->events[run->end - 1].ns)
        add_run(queue, ns, 2);
    else if (run->end == run->capacity)
        add_run(queue, ns, MIN(run->capacity * 2, MAX_RUN_CAPACITY));

    queue->length++;
    return &queue->newest->events[queue->newest->end++];
}

static void sift_down(HeldQueue *queue, HeldRun *run) {
    HeldRun **heap = queue->heap;
    size_t hole = 0;
    for (size_t child; (child = 2 * hole + 1) < queue->n_runs; hole = child) {
        child += child + 1 < queue->n_runs && is_earlier(heap[child + 1], heap[child]);
        if (!is_earlier(heap[child], run))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = run;
}

static void remove_earliest_run(HeldQueue *queue) {
    if (queue->newest == queue->heap[0])
        queue->newest = NULL;
    g_free(queue->heap[0]);
    if (--queue->n_runs > 0)
        return sift_down(queue, queue->heap[queue->n_runs]);
    g_free(queue->heap);
    *queue = (HeldQueue){ 0 };
}

bool held_queue_pop_before(HeldQueue *queue, int64_t ns, Held *ret) {
    HeldRun *run = queue->n_runs ? queue->heap[0] : NULL;
    if (!run || run->events[run->first].ns >= ns)
        return false;

    *ret = run->events[run->first++];
    queue->length--;
    if (run->first < run->end)
        sift_down(queue, run);
    else
        remove_earliest_run(queue);
    return true;
}
