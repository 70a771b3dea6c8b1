/* What the passes over a timeline share. Each pass is a walk of the capture. */
#pragma once

#include "daemon/lib/export/timeline/tracks.h"

typedef struct Layout {
    Timeline *timeline;
    const Tables *tables;
    uint32_t kinds; /* of the capture's events, as in ChunkInfo */
    Tracks *tracks;
    GPtrArray *triggers; /* the notices that name a span */
    GArray *args;        /* of the next entry */
    uint32_t *ranks;     /* by name id: scratch for grouping them, zero between entries */
} Layout;

/* Labels follow the capture's sites, so an id from a damaged chunk must not reach them. */
static inline uint32_t layout_site(const Layout *layout, uint32_t site) {
    return site < layout->timeline->first_label ? site : 0;
}

static inline uint32_t layout_label(const Layout *layout, Label label) {
    return layout->timeline->first_label + label;
}

static inline bool layout_has(const Layout *layout, unsigned kind) {
    return layout->kinds & 1U << kind;
}

static inline void layout_cover(Timeline *timeline, int64_t ns) {
    timeline->min_ns = MIN(timeline->min_ns, ns);
    timeline->max_ns = MAX(timeline->max_ns, ns);
}

void layout_focus(Layout *layout, const Track *track);
/* Arguments gather for the next entry that is written. */
void layout_add_args(Layout *layout, const Arg *args, uint32_t n_args);
void layout_add_label(Layout *layout, Label key, Value value);
void layout_write(Layout *layout, Entry entry);

/* A span's entries, with all that its flags call for. */
void layout_begin_span(Layout *layout, const Span *span, Track *track);
void layout_end_span(Layout *layout, const Span *span, Track *track);
/* A slice with nothing inside, on a lane of the thread. The arguments go on its begin. */
void layout_write_slice(Layout *layout, Track *thread, const char *lane, Entry begin, int64_t end_ns);

bool layout_threads(Layout *layout, GError **error);
bool layout_states(Layout *layout, GError **error);
bool layout_samples(Layout *layout, GError **error);
bool layout_async_spans(Layout *layout, GError **error);
bool layout_counters(Layout *layout, GError **error);
