#include "daemon/lib/analysis/explain/replay.h"

#define MIN_BATCH 32768 /* held events that make a release worth its look at every thread */

typedef struct Window {
    int64_t begin_ns, end_ns; /* both included */
    int64_t horizon_ns;       /* until when the work that was taken up in it matters */
} Window;

typedef struct Lane {
    bool in_pick, in_unfinished_pick;
    bool watched; /* whether `cached` is a window, or the stretch between two */
    Window cached;
    bool has_async_picks; /* those involve the threads that begin and end them with no flow */
    /* Otherwise a thread works for another's pick only while a span that took a flow is open. */
    int64_t involved_until_ns;
    uint32_t involved_depth;
    GArray *held;        /* Happening, each owning its bytes; NULL until needed */
    size_t next;         /* the first of `held` that is still to be released */
    uint64_t n_released; /* ever */
} Lane;

/* A point at which one thread's events matter to another's. */
typedef struct Crossing {
    int64_t ns;
    HappeningKind kind;
    uint32_t thread;
    uint64_t number; /* a flow's position among its thread's held events; else the Happening's number */
} Crossing;

typedef struct Replay {
    SpanSink sink;
    Matcher matcher;
    Follower *follower;
    const GArray *picks;
    unsigned next_pick;
    uint64_t next_ordinal; /* that pick's, or else the last one's */
    bool across_threads;
    GArray *windows; /* Window, sorted and apart: the times during which every thread matters */
    uint32_t n_lanes;
    Lane *lanes;       /* by thread */
    GArray *crossings; /* Crossing */
    size_t n_held, release_at;
} Replay;

static int window_order(const void *left, const void *right) {
    const Window *a = left, *b = right;
    return (a->begin_ns > b->begin_ns) - (a->begin_ns < b->begin_ns);
}

static GArray *windows_around(const GArray *picks) {
    GArray *windows = g_array_new(false, false, sizeof(Window));
    for (unsigned i = 0; i < picks->len; i++) {
        const Pick *pick = &g_array_index(picks, Pick, i);
        g_array_append_vals(windows, &(Window){ pick->begin_ns, pick->end_ns, pick_horizon(pick) }, 1);
    }
    g_array_sort(windows, window_order);

    Window *all = (Window *)windows->data;
    unsigned n = 0;
    for (unsigned i = 0; i < windows->len; i++)
        if (n > 0 && all[i].begin_ns <= all[n - 1].end_ns) {
            all[n - 1].end_ns = MAX(all[n - 1].end_ns, all[i].end_ns);
            all[n - 1].horizon_ns = MAX(all[n - 1].horizon_ns, all[i].horizon_ns);
        } else {
            all[n++] = all[i];
        }
    return g_array_set_size(windows, n);
}

G_GNUC_NO_INLINE static void locate(const Replay *replay, Lane *lane, int64_t ns) {
    const Window *windows = (Window *)replay->windows->data;
    unsigned first = 0, n = replay->windows->len;
    for (unsigned end = n; first < end;) {
        unsigned middle = (first + end) / 2;
        if (windows[middle].end_ns < ns)
            first = middle + 1;
        else
            end = middle;
    }
    lane->watched = first < n && windows[first].begin_ns <= ns;
    lane->cached = lane->watched ? windows[first]
                                 : (Window){ first > 0 ? windows[first - 1].end_ns + 1 : INT64_MIN,
                                             first < n ? windows[first].begin_ns - 1 : INT64_MAX };
}

static inline Lane *lane_of(const Replay *replay, uint32_t thread) {
    return &replay->lanes[thread < replay->n_lanes ? thread : 0];
}

static bool in_window(const Replay *replay, Lane *lane, int64_t ns) {
    if (ns < lane->cached.begin_ns || ns > lane->cached.end_ns)
        locate(replay, lane, ns);
    return lane->watched;
}

static bool matters(const Replay *replay, Lane *lane, int64_t ns) {
    return lane->in_pick || ns <= lane->involved_until_ns ||
           (lane->has_async_picks && in_window(replay, lane, ns));
}

static bool has_bytes(const Happening *happening) {
    return happening->kind == HAPPENING_ARG && happening->value.type >= VALUE_STRING;
}

static void pass_on(Replay *replay, Lane *lane, Happening *happening) {
    if (!replay->across_threads) {
        follower_take(replay->follower, lane - replay->lanes, happening);
        return;
    }
    if (has_bytes(happening)) {
        happening->value.size = MIN(happening->value.size, FEATURE_MAX_BYTES);
        happening->value.bytes = g_memdup2(happening->value.bytes, happening->value.size);
    }
    if (!lane->held)
        lane->held = g_array_new(false, false, sizeof(Happening));
    g_array_append_vals(lane->held, happening, 1);
    replay->n_held++;
}

static const Happening *next_held(const Lane *lane) {
    return lane->held && lane->next < lane->held->len ? &g_array_index(lane->held, Happening, lane->next)
                                                      : NULL;
}

static void release_one(Replay *replay, Lane *lane, const Happening *happening) {
    follower_take(replay->follower, lane - replay->lanes, happening);
    if (has_bytes(happening))
        g_free((char *)happening->value.bytes);
    lane->next++;
    lane->n_released++;
    replay->n_held--;
}

/* What ends at `ns` comes before it, and all else at `ns` after. */
static void release_before(Replay *replay, Lane *lane, int64_t ns) {
    for (const Happening *next; (next = next_held(lane));) {
        bool ends = next->kind == HAPPENING_END || next->kind == HAPPENING_ARG;
        if (next->ns >= ns && !(next->ns == ns && ends) && ns != INT64_MAX)
            return;
        release_one(replay, lane, next);
    }
}

static void cross(Replay *replay, const Crossing *crossing) {
    Lane *lane = lane_of(replay, crossing->thread);
    if (crossing->kind != HAPPENING_ASYNC_BEGIN) {
        while (lane->n_released <= crossing->number)
            release_one(replay, lane, next_held(lane));
        return;
    }
    release_before(replay, lane, crossing->ns);
    follower_take(replay->follower, lane - replay->lanes,
                  &(Happening){ crossing->ns, HAPPENING_ASYNC_BEGIN, .number = crossing->number });
}

static int crossing_order(const void *left, const void *right) {
    const Crossing *a = left, *b = right;
    return a->ns != b->ns ? (a->ns < b->ns ? -1 : 1) : (int)a->kind - (int)b->kind;
}

static void release(Replay *replay, int64_t ns) {
    g_array_sort(replay->crossings, crossing_order);
    const Crossing *crossings = (Crossing *)replay->crossings->data;
    unsigned n = 0;
    for (; n < replay->crossings->len && crossings[n].ns < ns; n++)
        cross(replay, &crossings[n]);
    g_array_remove_range(replay->crossings, 0, n);

    for (Lane *lane = replay->lanes; lane < replay->lanes + replay->n_lanes; lane++) {
        release_before(replay, lane, ns);
        if (!next_held(lane))
            g_clear_pointer(&lane->held, g_array_unref);
        else
            g_array_remove_range(lane->held, 0, lane->next);
        lane->next = 0;
    }
    follower_advance(replay->follower, ns);
    replay->release_at = (replay->n_held + replay->crossings->len) * 5 / 4 + MIN_BATCH + replay->n_lanes;
}

static void on_watermark(SpanSink *sink, int64_t ns) {
    Replay *replay = (Replay *)sink;
    if (replay->n_held + replay->crossings->len >= replay->release_at)
        release(replay, ns);
}

/* Instances begin in the order of their ordinals, which is that of the picks. */
static uint64_t pick_for(Replay *replay, const Span *span) {
    if (span->user.number != replay->next_ordinal)
        return NO_PICK;
    unsigned index = replay->next_pick++;
    if (replay->next_pick < replay->picks->len)
        replay->next_ordinal = g_array_index(replay->picks, Pick, replay->next_pick).ordinal;
    return index;
}

static void begin_async(Replay *replay, Span *span) {
    uint64_t pick = pick_for(replay, span);
    span->user.number = pick == NO_PICK ? 0 : pick + 1;
    if (in_window(replay, lane_of(replay, span->thread), span->begin_ns))
        g_array_append_vals(replay->crossings,
                            &(Crossing){ span->begin_ns, HAPPENING_ASYNC_BEGIN, span->thread, pick }, 1);
}

G_GNUC_NO_INLINE static void take_begin(Replay *replay, Span *span, bool instance) {
    if (span->flags & SPAN_ASYNC) {
        if (instance)
            begin_async(replay, span);
        return;
    }

    Lane *lane = lane_of(replay, span->thread);
    uint64_t pick = instance ? pick_for(replay, span) : NO_PICK;
    if (pick != NO_PICK || matters(replay, lane, span->begin_ns))
        pass_on(replay, lane,
                &(Happening){ span->begin_ns, instance ? HAPPENING_INSTANCE : HAPPENING_BEGIN, span->site,
                              .number = pick });
    if (instance) {
        lane->in_pick = pick != NO_PICK;
        lane->in_unfinished_pick = lane->in_pick && g_array_index(replay->picks, Pick, pick).unfinished;
    }
}

G_GNUC_NO_INLINE static void take_end(Replay *replay, const Span *span) {
    if (span->flags & SPAN_ASYNC) {
        if (span->user.number)
            follower_take_async_args(replay->follower, span->user.number - 1, span->args, span->n_args);
        return;
    }

    Lane *lane = lane_of(replay, span->thread);
    if (!matters(replay, lane, span->end_ns))
        return;
    for (uint32_t i = 0; i < span->n_args; i++)
        pass_on(replay, lane,
                &(Happening){ span->end_ns, HAPPENING_ARG, span->args[i].key, .value = span->args[i].value });
    /* What was open when a stuck thread fell silent has the rest of the time. */
    if (!lane->in_unfinished_pick || !(span->flags & SPAN_END_UNKNOWN))
        pass_on(replay, lane, &(Happening){ span->end_ns, HAPPENING_END });
    if (span_is_instance(span) && follower_measure(replay->follower) == MEASURE_LENGTH)
        lane->in_pick = false;
    if (span->depth <= lane->involved_depth)
        lane->involved_until_ns = INT64_MIN;
}

/* True of nearly every span, so it calls nothing. */
static inline bool is_plainly_irrelevant(const Replay *replay, const Span *span, int64_t ns) {
    const Lane *lane = lane_of(replay, span->thread);
    bool between_windows = !lane->watched && ns >= lane->cached.begin_ns && ns <= lane->cached.end_ns;
    return !(span->flags & SPAN_ASYNC) && !lane->in_pick && ns > lane->involved_until_ns &&
           (!lane->has_async_picks || between_windows);
}

static void on_begin(SpanSink *sink, Span *span) {
    Replay *replay = (Replay *)sink;
    bool instance = matcher_begins_instance(&replay->matcher, span);
    if (span->user.number == replay->next_ordinal || !is_plainly_irrelevant(replay, span, span->begin_ns))
        take_begin(replay, span, instance);
}

static void on_end(SpanSink *sink, Span *span) {
    if (!is_plainly_irrelevant((Replay *)sink, span, span->end_ns))
        take_end((Replay *)sink, span);
}

static void on_mark(SpanSink *sink, const Moment *at, uint32_t site, G_GNUC_UNUSED const Arg *args,
                    G_GNUC_UNUSED uint32_t n_args) {
    Replay *replay = (Replay *)sink;
    Lane *lane = lane_of(replay, at->thread);
    if (matters(replay, lane, at->ns))
        pass_on(replay, lane, &(Happening){ at->ns, HAPPENING_MARK, site });
}

static void involve(Lane *lane, const Moment *at) {
    uint32_t depth = at->span ? at->span->depth : 0;
    lane->involved_depth = at->ns <= lane->involved_until_ns ? MIN(lane->involved_depth, depth) : depth;
    lane->involved_until_ns = MAX(lane->involved_until_ns, lane->cached.horizon_ns);
}

static void on_flow(SpanSink *sink, const Moment *at, uint64_t id, bool outgoing) {
    Replay *replay = (Replay *)sink;
    Lane *lane = lane_of(replay, at->thread);
    bool watched = in_window(replay, lane, at->ns);
    if (!watched && !matters(replay, lane, at->ns))
        return;
    if (watched && !outgoing)
        involve(lane, at);

    HappeningKind kind = outgoing ? HAPPENING_FLOW_OUT : HAPPENING_FLOW_IN;
    pass_on(replay, lane, &(Happening){ at->ns, kind, at->span ? at->span->site : NO_SITE, .number = id });
    uint64_t position = lane->n_released + (lane->held->len - 1 - lane->next);
    g_array_append_vals(replay->crossings, &(Crossing){ at->ns, kind, at->thread, position }, 1);
}

static void pass_on_stretch(Replay *replay, const Moment *at, int64_t end_ns, Activity activity) {
    Lane *lane = lane_of(replay, at->thread);
    /* Times that the program chose say nothing about when the stretch fell within the span. */
    if (!matters(replay, lane, at->ns) || (at->span && (at->span->flags & SPAN_EXPLICIT_TIME)))
        return;
    pass_on(replay, lane, &(Happening){ at->ns, HAPPENING_ACTIVITY, .number = activity });
    pass_on(replay, lane, &(Happening){ end_ns, HAPPENING_ACTIVITY, .number = ACTIVITY_SELF });
}

static void on_state(SpanSink *sink, const Moment *at, int64_t end_ns, ThreadState state) {
    if (state == THREAD_BLOCKED || state == THREAD_PREEMPTED)
        pass_on_stretch((Replay *)sink, at, end_ns,
                        state == THREAD_BLOCKED ? ACTIVITY_BLOCKED : ACTIVITY_PREEMPTED);
}

static void on_gap(SpanSink *sink, const Moment *at, int64_t end_ns, G_GNUC_UNUSED uint64_t n_lost) {
    pass_on_stretch((Replay *)sink, at, end_ns, ACTIVITY_LOST);
}

static Lane *lanes_new(uint32_t n_lanes, const GArray *picks) {
    Lane *lanes = g_new(Lane, n_lanes);
    for (uint32_t i = 0; i < n_lanes; i++)
        lanes[i] = (Lane){ .cached = { INT64_MAX, INT64_MIN }, .involved_until_ns = INT64_MIN };
    for (unsigned i = 0; i < picks->len; i++) {
        const Pick *pick = &g_array_index(picks, Pick, i);
        if (pick->async && pick->end_thread < n_lanes)
            lanes[pick->thread].has_async_picks = lanes[pick->end_thread].has_async_picks = true;
    }
    return lanes;
}

bool replay(Capture *capture, const Query *query, Matcher matcher, const GArray *picks, bool across_threads,
            Follower *follower, GError **error) {
    g_autoptr(GArray) windows = windows_around(picks);
    g_autoptr(GArray) crossings = g_array_new(false, false, sizeof(Crossing));
    uint32_t n_lanes = tables_n_threads(matcher.tables);
    g_autofree Lane *lanes = lanes_new(n_lanes, picks);
    Replay state = {
        .sink = { .begin = on_begin, .end = on_end, .mark = on_mark, .gap = on_gap, .state = on_state },
        .matcher = matcher,
        .follower = follower,
        .picks = picks,
        .next_ordinal = g_array_index(picks, Pick, 0).ordinal,
        .across_threads = across_threads,
        .windows = windows,
        .n_lanes = n_lanes,
        .lanes = lanes,
        .crossings = crossings,
    };
    if (across_threads) {
        state.sink.flow = on_flow;
        state.sink.watermark = on_watermark;
        follower_advance(follower, INT64_MIN);
    }
    bool walked = query_walk(query, capture, &state.sink, error);
    release(&state, INT64_MAX);
    return walked;
}
