#include "daemon/lib/spans/track.h"

#include "daemon/lib/base/limit.h"
#include "daemon/lib/capture/value_names.h"

void track_init(Track *track, TrackContext *context, uint32_t thread) {
    *track =
        (Track){ context, thread, &track->root, .last_ns = -TIME_LIMIT_NS, .state = THREAD_STATE_UNKNOWN };
    track->root.special = true; /* keeps an end with no begin off the fast path */
}

void track_clear(Track *track) {
    for (Level *level = track->root.inner, *inner; level; level = inner) {
        inner = level->inner;
        arg_list_clear(&level->args, &track->context->pool);
        g_free(level);
        track->context->n_levels--;
    }
    arg_list_clear(&track->next_args, &track->context->pool);
}

static Span *span_of(Level *level) {
    return level->outer ? &level->span : NULL;
}

static Moment moment(Track *track, int64_t ns) {
    return (Moment){ track->thread, ns, span_of(track->top) };
}

static void add_flags(Level *level, uint32_t flags) {
    level->span.flags |= flags;
    level->special = true;
}

static bool add_level(Track *track) {
    Span *parent = span_of(track->top);
    uint32_t depth = parent ? parent->depth + 1 : 0;
    if (depth >= CHUNK_MAX_DEPTH || track->context->n_levels >= limits.open_spans)
        return false;

    track->top->inner = g_new(Level, 1);
    *track->top->inner = (Level){ track->top, .span = { parent, .thread = track->thread, .depth = depth } };
    track->context->n_levels++;
    return true;
}

static inline void open_level(Level *level, SpanSink *sink, uint32_t site, int64_t ns) {
    level->span.site = site;
    level->span.begin_ns = ns;
    level->span.user.number = 0;
    level->span.child_ns = 0;
    if (sink->begin)
        sink->begin(sink, &level->span);
}

static bool begin_span(Track *track, Stream stream, uint32_t site, int64_t ns, uint32_t flags) {
    if (!track->top->inner && !add_level(track))
        return false;

    Level *level = track->top = track->top->inner;
    level->stream = stream;
    level->span.flags = flags | (track->watched ? SPAN_HAS_STATES : 0);
    level->special = level->span.flags || stream != STREAM_CLIENT;
    open_level(level, track->context->sink, site, ns);
    return true;
}

static void reset_level(Track *track, Level *level) {
    span_reset(&level->span, 0);
    arg_list_reset(&level->args, &track->context->pool);
    level->special = level->ended = false;
    level->stream = STREAM_CLIENT;
}

static void pop_level(Track *track) {
    Level *level = track->top, *outer = level->outer;
    Span *span = &level->span;
    add_length(&outer->span.child_ns, span_length(span));
    add_length(&outer->span.off_cpu.preempted_ns, span->off_cpu.preempted_ns);
    add_length(&outer->span.off_cpu.blocked_ns, span->off_cpu.blocked_ns);
    if (level->special)
        add_flags(outer, span->flags & (SPAN_HAS_GAP | SPAN_HAS_STATES));

    if (track->context->sink->end)
        track->context->sink->end(track->context->sink, span);
    if (level->special)
        reset_level(track, level);
    track->top = outer;
}

/* The innermost span of the stream, from `level` outwards, or the root. */
static Level *open_in_stream(Level *level, Stream stream) {
    while (level->outer && (level->stream != stream || level->ended))
        level = level->outer;
    return level;
}

static void end_span(Track *track, Level *level, int64_t ns, uint32_t flags) {
    level->span.end_ns = MAX(ns, level->span.begin_ns);
    if (flags)
        add_flags(level, flags);
    if (level != track->top) {
        /* A probed function returned with a manual span open, or the reverse. Both keep their lengths. */
        level->ended = level->special = true;
        add_flags(level->inner, SPAN_EXPLICIT_TIME);
        return;
    }
    do
        pop_level(track);
    while (track->top->ended);
}

static void abandon(Track *track, Stream stream, uint64_t count, int64_t ns) {
    Level *level = open_in_stream(track->top, stream);
    for (; count > 0 && level->outer; count--) {
        Level *next = open_in_stream(level->outer, stream);
        end_span(track, level, ns, SPAN_END_UNKNOWN);
        level = next;
    }
}

static bool apply_end(Track *track, Stream stream, const Event *event) {
    Level *level = open_in_stream(track->top, stream);
    if (!level->outer) {
        int64_t since_ns = track->last_ns == -TIME_LIMIT_NS ? event->ns : MIN(track->last_ns, event->ns);
        if (!begin_span(track, stream, 0, since_ns, SPAN_BEGIN_UNKNOWN))
            return false;
        level = track->top;
    }
    end_span(track, level, event->ns, event->explicit_time ? SPAN_EXPLICIT_TIME : 0);
    return true;
}

static void show_mark(Track *track, const Event *event, const Arg *args, uint32_t n_args) {
    SpanSink *sink = track->context->sink;
    Moment at = moment(track, event->ns);
    if (sink->mark)
        sink->mark(sink, &at, event->site, args, n_args);
}

static void apply_arg(Track *track, Stream stream, const Event *event) {
    Level *level = open_in_stream(track->top, stream);
    if (!level->outer)
        return show_mark(track, event, &(Arg){ event->site, event->value }, 1);

    const Site *key = tables_site(track->context->tables, event->site);
    Value value = event->value;
    ValueName name;
    if (key->detail[0])
        value_give_name(&value, key, &name);
    arg_list_add(&level->args, &track->context->pool, event->site, &value);
    level->span.args = level->args.args;
    level->span.n_args = level->args.n_args;
    level->special = true;
}

static void apply_tick(Track *track, Stream stream, const Event *event) {
    Level *level = open_in_stream(track->top, stream);
    add_flags(level, SPAN_TICK);
    level->span.tick_budget_ns = (int64_t)MIN(event->id, (uint64_t)TIME_LIMIT_NS);
    level->span.tick_every = MIN(event->count, UINT32_MAX);
}

static void charge_off_cpu(Track *track, int64_t ns) {
    if (ns <= track->charged_until_ns)
        return;
    Span *span = &track->top->span;
    int64_t length = ns - track->charged_until_ns;
    bool blocked = track->state == THREAD_BLOCKED;
    add_length(blocked ? &span->off_cpu.blocked_ns : &span->off_cpu.preempted_ns, length);
    add_length(blocked ? &span->self_off_cpu.blocked_ns : &span->self_off_cpu.preempted_ns, length);
    add_flags(track->top, SPAN_HAS_STATES);
    track->charged_until_ns = ns;
}

static bool is_off_cpu(const Track *track) {
    return track->state == THREAD_PREEMPTED || track->state == THREAD_BLOCKED;
}

static void change_state(Track *track, int64_t ns, uint64_t state) {
    SpanSink *sink = track->context->sink;
    Moment at = moment(track, track->state_since_ns);
    if (is_off_cpu(track))
        charge_off_cpu(track, ns);
    if (sink->state && track->state != THREAD_STATE_UNKNOWN && ns > at.ns)
        sink->state(sink, &at, ns, track->state);

    track->state = MIN(state, THREAD_STATE_UNKNOWN);
    track->state_since_ns = track->charged_until_ns = ns;
}

static void show_gap(Track *track, Stream stream, int64_t ns, int64_t end_ns, uint64_t n_lost) {
    if (stream == STREAM_SCHED)
        change_state(track, ns, THREAD_STATE_UNKNOWN);
    else if (stream != STREAM_SAMPLES)
        add_flags(track->top, SPAN_HAS_GAP);
    arg_list_reset(&track->next_args, &track->context->pool);

    SpanSink *sink = track->context->sink;
    Moment at = moment(track, ns);
    if (sink->gap)
        sink->gap(sink, &at, MAX(ns, end_ns), n_lost);
}

static bool apply_sample(Track *track, const Event *event) {
    SpanSink *sink = track->context->sink;
    if (event->value.type < VALUE_STRING)
        return false;
    if (!sink->sample)
        return true;

    g_autofree uint32_t *sites = g_new(uint32_t, event->value.size + 1);
    uint32_t n_sites = 0, n_known = tables_n_sites(track->context->tables);
    const uint8_t *at = (const uint8_t *)event->value.bytes, *end = at + event->value.size;
    for (uint64_t site; varint_get(&at, end, &site);)
        sites[n_sites++] = site < n_known ? site : 0;

    Moment when = moment(track, event->ns);
    sink->sample(sink, &when, sites, n_sites, (int64_t)MIN(event->id, (uint64_t)TIME_LIMIT_NS));
    return true;
}

/* The events that need no stack. */
static bool apply_process_event(Track *track, const Event *event) {
    TrackContext *context = track->context;
    switch (event->kind) {
    case EVENT_COUNTER_SET:
    case EVENT_COUNTER_ADD:
        if (!value_is_amount(&event->value))
            return false;
        process_events_hold_counter(context->process_events, track->thread, event);
        break;
    case EVENT_NEXT_ARG:
        arg_list_add(&track->next_args, &context->pool, event->site, &event->value);
        break;
    case EVENT_NEXT_UNKNOWN:
        track->next_time_unknown = true;
        break;
    case EVENT_ASYNC_BEGIN:
    case EVENT_ASYNC_END:
        process_events_hold_async(context->process_events, track->thread, event, &track->next_args,
                                  track->next_time_unknown);
        track->next_time_unknown = false;
        G_GNUC_FALLTHROUGH;
    case EVENT_MARK:
        arg_list_reset(&track->next_args, &context->pool);
        break;
    default:
        break;
    }
    return true;
}

static bool dispatch(Track *track, Stream stream, const Event *event) {
    SpanSink *sink = track->context->sink;
    Moment at = moment(track, event->ns);
    switch (event->kind) {
    case EVENT_BEGIN:
        return begin_span(track, stream, event->site, event->ns,
                          event->explicit_time ? SPAN_EXPLICIT_TIME : 0);
    case EVENT_BEGIN_UNKNOWN:
        return begin_span(track, stream, event->site, event->ns, SPAN_BEGIN_UNKNOWN);
    case EVENT_INHERIT:
        return begin_span(track, stream, event->site, event->ns, SPAN_HAS_GAP);
    case EVENT_END:
        return apply_end(track, stream, event);
    case EVENT_SAMPLE:
        return apply_sample(track, event);
    case EVENT_ABANDON:
        abandon(track, stream, event->count, event->ns);
        return true;
    case EVENT_ARG:
        apply_arg(track, stream, event);
        return true;
    case EVENT_TICK:
        apply_tick(track, stream, event);
        return true;
    case EVENT_STATE:
        change_state(track, event->ns, event->id);
        return true;
    case EVENT_GAP:
        show_gap(track, stream, event->ns, time_after(event->ns, event->id), event->count);
        return true;
    case EVENT_FLOW_OUT:
    case EVENT_FLOW_IN:
        if (sink->flow)
            sink->flow(sink, &at, event->id, event->kind == EVENT_FLOW_OUT);
        return true;
    case EVENT_MARK:
        show_mark(track, event, track->next_args.args, track->next_args.n_args);
        return apply_process_event(track, event);
    default:
        if (!apply_process_event(track, event))
            return false;
        if (event->kind == EVENT_COUNTER_ADD && sink->counter_add)
            sink->counter_add(sink, &at, event->site, &event->value);
        return true;
    }
}

bool track_apply(Track *track, Stream stream, const Event *event) {
    if (is_off_cpu(track) && !event->explicit_time)
        charge_off_cpu(track, event->ns);
    bool sound = dispatch(track, stream, event);
    track->last_ns = MAX(track->last_ns, event->ns);
    track->streams[stream].last_ns = MAX(track->streams[stream].last_ns, event->ns);
    return sound;
}

/* Returns how many of the stream's open spans, from the outermost on, are in the list, and ends the others.
 */
static uint32_t keep_listed(Track *track, Stream stream, const OpenSpan *listed, uint32_t n_listed) {
    uint32_t n_kept = 0, n_open = 0;
    for (Level *level = &track->root; level != track->top;) {
        level = level->inner;
        if (level->stream != stream || level->ended)
            continue;
        OpenSpan span = { level->span.begin_ns, level->span.site };
        n_kept += n_kept == n_open && n_open < n_listed && open_span_equal(&span, &listed[n_open]);
        n_open++;
    }
    abandon(track, stream, n_open - n_kept, track->streams[stream].last_ns);
    return n_kept;
}

static bool bridge_hole(Track *track, const ChunkInfo *info, const OpenSpan *listed, int64_t base_ns) {
    const StreamState *state = &track->streams[info->stream];
    uint32_t n_kept = keep_listed(track, info->stream, listed, MIN(info->depth, CHUNK_MAX_FRAMES));
    if (state->started && !state->loss_shown)
        show_gap(track, info->stream, MIN(state->last_ns, base_ns), base_ns, 0);

    uint32_t flags = base_ns > track->context->wanted_from_ns ? SPAN_HAS_GAP : 0;
    for (uint32_t i = n_kept; i < info->depth; i++) {
        OpenSpan span = i < CHUNK_MAX_FRAMES ? listed[i] : (OpenSpan){ base_ns, 0, true };
        if (!begin_span(track, info->stream, span.site, span.begin_ns,
                        flags | (span.begin_unknown ? SPAN_BEGIN_UNKNOWN : 0)))
            return false;
    }
    return true;
}

bool track_enter_chunk(Track *track, const Chunk *chunk, ChunkReader *reader) {
    StreamState *state = &track->streams[chunk->info.stream];
    bool follows = state->started && chunk->info.sequence == state->next_sequence;
    OpenSpan listed[CHUNK_MAX_FRAMES];
    if (!chunk_reader_init(reader, chunk, tables_n_sites(track->context->tables), follows ? NULL : listed) ||
        (!follows && !bridge_hole(track, &chunk->info, listed, reader->cursor_ns)))
        return false;

    *state = (StreamState){ .started = true,
                            .next_sequence = chunk->info.sequence + 1,
                            .last_ns = reader->cursor_ns };
    if (chunk->info.depth > 0)
        track->last_ns = MAX(track->last_ns, reader->cursor_ns);
    return true;
}

/*
 * Plain begins and ends are nearly all events. This takes them until anything else comes, with the state in
 * registers, and leaves the reader at that event.
 */
static void run_plain_scopes(Track *track, ChunkReader *reader) {
    if (!chunk_reader_has_plain_run(reader))
        return;

    SpanSink *sink = track->context->sink;
    Level *top = track->top;
    const uint8_t *at = reader->at, *last = reader->end - PLAIN_EVENT_MAX_SIZE;
    int64_t ns = reader->cursor_ns;
    uint32_t tag, delta, n_sites = reader->n_sites;

    for (const uint8_t *next = at; at <= last && varint_get_short(&next, &tag); at = next) {
        if (tag & 1) {
            if (tag & 2 || !top->inner || !varint_get_short(&next, &delta))
                break;
            ns += delta;
            top = top->inner;
            open_level(top, sink, tag >> 2 < n_sites ? tag >> 2 : 0, ns);
        } else {
            if (top->special)
                break;
            ns += tag >> 1;
            top->span.end_ns = MAX(ns, top->span.begin_ns);
            add_length(&top->outer->span.child_ns, span_length(&top->span));
            if (sink->end)
                sink->end(sink, &top->span);
            top = top->outer;
        }
    }

    if (at != reader->at) {
        track->last_ns = MAX(track->last_ns, ns);
        track->streams[STREAM_CLIENT].last_ns = MAX(track->streams[STREAM_CLIENT].last_ns, ns);
    }
    track->top = top;
    reader->at = at;
    reader->cursor_ns = ns;
}

bool track_add_chunk(Track *track, const Chunk *chunk) {
    ChunkReader reader;
    if (!track_enter_chunk(track, chunk, &reader))
        return false;

    Event event;
    bool sound = true;
    do
        run_plain_scopes(track, &reader);
    while (chunk_reader_next(&reader, &event) && (sound = track_apply(track, STREAM_CLIENT, &event)));

    sound = sound && !reader.malformed;
    if (!sound)
        track->streams[STREAM_CLIENT].next_sequence--; /* so that the next chunk comes after a hole */
    return sound;
}

bool track_skim_chunk(Track *track, const Chunk *chunk) {
    ChunkReader reader;
    chunk_reader_init(&reader, chunk, tables_n_sites(track->context->tables), NULL);
    for (Event event; chunk_reader_skip_scopes(&reader), chunk_reader_next(&reader, &event);)
        if (!apply_process_event(track, &event))
            return false;
    return !reader.malformed;
}

void track_lose_chunk(Track *track, const ChunkInfo *info) {
    track->streams[info->stream].loss_shown = true;
    show_gap(track, info->stream, time_clamp(info->base_ns), time_clamp(info->max_ns),
             info->n_events + info->n_lost);
}

void track_end(Track *track, int64_t ns) {
    ns = MAX(time_clamp(ns), track->last_ns);
    change_state(track, ns, THREAD_STATE_UNKNOWN);
    while (track->top->outer)
        end_span(track, track->top, ns, SPAN_END_UNKNOWN);
}
