#include "daemon/lib/spans/span_stack.h"

#include "daemon/lib/base/limit.h"
#include "daemon/lib/capture/value_names.h"

void span_stack_init(SpanStack *stack, StackContext *context, uint32_t thread) {
    *stack = (SpanStack){ context, thread, &stack->root, .last_ns = -TIME_LIMIT_NS,
                          .state = THREAD_STATE_UNKNOWN };
    stack->root.special = true; /* keeps an end with no begin off the fast path */
}

void span_stack_clear(SpanStack *stack) {
    for (Level *level = stack->root.inner, *inner; level; level = inner) {
        inner = level->inner;
        arg_list_clear(&level->args, &stack->context->pool);
        g_free(level);
        stack->context->n_levels--;
    }
    arg_list_clear(&stack->next_args, &stack->context->pool);
}

static Span *span_of(Level *level) {
    return level->outer ? &level->span : NULL;
}

static Moment moment(SpanStack *stack, int64_t ns) {
    return (Moment){ stack->thread, ns, span_of(stack->top) };
}

static void add_flags(Level *level, uint32_t flags) {
    level->span.flags |= flags;
    level->special = true;
}

static bool add_level(SpanStack *stack) {
    Span *parent = span_of(stack->top);
    uint32_t depth = parent ? parent->depth + 1 : 0;
    if (depth >= CHUNK_MAX_DEPTH || stack->context->n_levels >= limits.open_spans)
        return false;

    stack->top->inner = g_new(Level, 1);
    *stack->top->inner = (Level){ stack->top, .span = { parent, .thread = stack->thread, .depth = depth } };
    stack->context->n_levels++;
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

static bool begin_span(SpanStack *stack, Stream stream, uint32_t site, int64_t ns, uint32_t flags) {
    if (!stack->top->inner && !add_level(stack))
        return false;

    Level *level = stack->top = stack->top->inner;
    level->stream = stream;
    level->span.flags = flags | (stack->watched ? SPAN_HAS_STATES : 0);
    level->special = level->span.flags || stream != STREAM_CLIENT;
    open_level(level, stack->context->sink, site, ns);
    return true;
}

static void reset_level(SpanStack *stack, Level *level) {
    span_reset(&level->span, 0);
    arg_list_reset(&level->args, &stack->context->pool);
    level->special = level->ended = false;
    level->stream = STREAM_CLIENT;
}

static void pop_level(SpanStack *stack) {
    Level *level = stack->top, *outer = level->outer;
    Span *span = &level->span;
    add_length(&outer->span.child_ns, span_length(span));
    add_length(&outer->span.off_cpu.preempted_ns, span->off_cpu.preempted_ns);
    add_length(&outer->span.off_cpu.blocked_ns, span->off_cpu.blocked_ns);
    if (level->special)
        add_flags(outer, span->flags & (SPAN_HAS_GAP | SPAN_HAS_STATES));

    if (stack->context->sink->end)
        stack->context->sink->end(stack->context->sink, span);
    if (level->special)
        reset_level(stack, level);
    stack->top = outer;
}

/* The innermost span of the stream, from `level` outwards, or the root. */
static Level *open_in_stream(Level *level, Stream stream) {
    while (level->outer && (level->stream != stream || level->ended))
        level = level->outer;
    return level;
}

static void end_span(SpanStack *stack, Level *level, int64_t ns, uint32_t flags) {
    level->span.end_ns = MAX(ns, level->span.begin_ns);
    if (flags)
        add_flags(level, flags);
    if (level != stack->top) {
        /* A probed function returned with a manual span open, or the reverse. Both keep their lengths. */
        level->ended = level->special = true;
        add_flags(level->inner, SPAN_EXPLICIT_TIME);
        return;
    }
    do
        pop_level(stack);
    while (stack->top->ended);
}

static void abandon(SpanStack *stack, Stream stream, uint64_t count, int64_t ns) {
    Level *level = open_in_stream(stack->top, stream);
    for (; count > 0 && level->outer; count--) {
        Level *next = open_in_stream(level->outer, stream);
        end_span(stack, level, ns, SPAN_END_UNKNOWN);
        level = next;
    }
}

static bool apply_end(SpanStack *stack, Stream stream, const Event *event) {
    Level *level = open_in_stream(stack->top, stream);
    if (!level->outer) {
        int64_t since_ns = stack->last_ns == -TIME_LIMIT_NS ? event->ns : MIN(stack->last_ns, event->ns);
        if (!begin_span(stack, stream, 0, since_ns, SPAN_BEGIN_UNKNOWN))
            return false;
        level = stack->top;
    }
    end_span(stack, level, event->ns, event->explicit_time ? SPAN_EXPLICIT_TIME : 0);
    return true;
}

static void show_mark(SpanStack *stack, const Event *event, const Arg *args, uint32_t n_args) {
    SpanSink *sink = stack->context->sink;
    Moment at = moment(stack, event->ns);
    if (sink->mark)
        sink->mark(sink, &at, event->site, args, n_args);
}

static void apply_arg(SpanStack *stack, Stream stream, const Event *event) {
    Level *level = open_in_stream(stack->top, stream);
    if (!level->outer)
        return show_mark(stack, event, &(Arg){ event->site, event->value }, 1);

    const Site *key = tables_site(stack->context->tables, event->site);
    Value value = event->value;
    ValueName name;
    if (key->detail[0])
        value_give_name(&value, key, &name);
    arg_list_add(&level->args, &stack->context->pool, event->site, &value);
    level->span.args = level->args.args;
    level->span.n_args = level->args.n_args;
    level->special = true;
}

static void apply_tick(SpanStack *stack, Stream stream, const Event *event) {
    Level *level = open_in_stream(stack->top, stream);
    add_flags(level, SPAN_TICK);
    level->span.tick_budget_ns = (int64_t)MIN(event->id, (uint64_t)TIME_LIMIT_NS);
    level->span.tick_every = MIN(event->count, UINT32_MAX);
}

static void charge_off_cpu(SpanStack *stack, int64_t ns) {
    if (ns <= stack->charged_until_ns)
        return;
    Span *span = &stack->top->span;
    int64_t length = ns - stack->charged_until_ns;
    bool blocked = stack->state == THREAD_BLOCKED;
    add_length(blocked ? &span->off_cpu.blocked_ns : &span->off_cpu.preempted_ns, length);
    add_length(blocked ? &span->self_off_cpu.blocked_ns : &span->self_off_cpu.preempted_ns, length);
    add_flags(stack->top, SPAN_HAS_STATES);
    stack->charged_until_ns = ns;
}

static bool is_off_cpu(const SpanStack *stack) {
    return stack->state == THREAD_PREEMPTED || stack->state == THREAD_BLOCKED;
}

static void change_state(SpanStack *stack, int64_t ns, uint64_t state) {
    SpanSink *sink = stack->context->sink;
    Moment at = moment(stack, stack->state_since_ns);
    if (is_off_cpu(stack))
        charge_off_cpu(stack, ns);
    if (sink->state && stack->state != THREAD_STATE_UNKNOWN && ns > at.ns)
        sink->state(sink, &at, ns, stack->state);

    stack->state = MIN(state, THREAD_STATE_UNKNOWN);
    stack->state_since_ns = stack->charged_until_ns = ns;
}

static void show_gap(SpanStack *stack, Stream stream, int64_t ns, int64_t end_ns, uint64_t n_lost) {
    if (stream == STREAM_SCHED)
        change_state(stack, ns, THREAD_STATE_UNKNOWN);
    else if (stream != STREAM_SAMPLES)
        add_flags(stack->top, SPAN_HAS_GAP);
    arg_list_reset(&stack->next_args, &stack->context->pool);

    SpanSink *sink = stack->context->sink;
    Moment at = moment(stack, ns);
    if (sink->gap)
        sink->gap(sink, &at, MAX(ns, end_ns), n_lost);
}

static bool apply_sample(SpanStack *stack, const Event *event) {
    SpanSink *sink = stack->context->sink;
    if (event->value.type < VALUE_STRING)
        return false;
    if (!sink->sample)
        return true;

    g_autofree uint32_t *sites = g_new(uint32_t, event->value.size + 1);
    uint32_t n_sites = 0, n_known = tables_n_sites(stack->context->tables);
    const uint8_t *at = (const uint8_t *)event->value.bytes, *end = at + event->value.size;
    for (uint64_t site; varint_get(&at, end, &site);)
        sites[n_sites++] = site < n_known ? site : 0;

    Moment when = moment(stack, event->ns);
    sink->sample(sink, &when, sites, n_sites, (int64_t)MIN(event->id, (uint64_t)TIME_LIMIT_NS));
    return true;
}

/* The events that need no stack. */
static bool apply_process_event(SpanStack *stack, const Event *event) {
    StackContext *context = stack->context;
    switch (event->kind) {
    case EVENT_COUNTER_SET:
    case EVENT_COUNTER_ADD:
        if (!value_is_amount(&event->value))
            return false;
        process_events_hold_counter(context->process_events, stack->thread, event);
        break;
    case EVENT_NEXT_ARG:
        arg_list_add(&stack->next_args, &context->pool, event->site, &event->value);
        break;
    case EVENT_NEXT_UNKNOWN:
        stack->next_time_unknown = true;
        break;
    case EVENT_ASYNC_BEGIN:
    case EVENT_ASYNC_END:
        process_events_hold_async(context->process_events, stack->thread, event, &stack->next_args,
                                  stack->next_time_unknown);
        stack->next_time_unknown = false;
        G_GNUC_FALLTHROUGH;
    case EVENT_MARK:
        arg_list_reset(&stack->next_args, &context->pool);
        break;
    default:
        break;
    }
    return true;
}

static bool dispatch(SpanStack *stack, Stream stream, const Event *event) {
    SpanSink *sink = stack->context->sink;
    Moment at = moment(stack, event->ns);
    switch (event->kind) {
    case EVENT_BEGIN:
        return begin_span(stack, stream, event->site, event->ns,
                          event->explicit_time ? SPAN_EXPLICIT_TIME : 0);
    case EVENT_BEGIN_UNKNOWN:
        return begin_span(stack, stream, event->site, event->ns, SPAN_BEGIN_UNKNOWN);
    case EVENT_INHERIT:
        return begin_span(stack, stream, event->site, event->ns, SPAN_HAS_GAP);
    case EVENT_END:
        return apply_end(stack, stream, event);
    case EVENT_SAMPLE:
        return apply_sample(stack, event);
    case EVENT_ABANDON:
        abandon(stack, stream, event->count, event->ns);
        return true;
    case EVENT_ARG:
        apply_arg(stack, stream, event);
        return true;
    case EVENT_TICK:
        apply_tick(stack, stream, event);
        return true;
    case EVENT_STATE:
        change_state(stack, event->ns, event->id);
        return true;
    case EVENT_GAP:
        show_gap(stack, stream, event->ns, time_after(event->ns, event->id), event->count);
        return true;
    case EVENT_FLOW_OUT:
    case EVENT_FLOW_IN:
        if (sink->flow)
            sink->flow(sink, &at, event->id, event->kind == EVENT_FLOW_OUT);
        return true;
    case EVENT_MARK:
        show_mark(stack, event, stack->next_args.args, stack->next_args.n_args);
        return apply_process_event(stack, event);
    default:
        if (!apply_process_event(stack, event))
            return false;
        if (event->kind == EVENT_COUNTER_ADD && sink->counter_add)
            sink->counter_add(sink, &at, event->site, &event->value);
        return true;
    }
}

bool span_stack_apply(SpanStack *stack, Stream stream, const Event *event) {
    if (is_off_cpu(stack) && !event->explicit_time)
        charge_off_cpu(stack, event->ns);
    bool sound = dispatch(stack, stream, event);
    stack->last_ns = MAX(stack->last_ns, event->ns);
    stack->streams[stream].last_ns = MAX(stack->streams[stream].last_ns, event->ns);
    return sound;
}

/* Returns how many of the stream's open spans, from the outermost on, are in the list, and ends the others.
 */
static uint32_t keep_listed(SpanStack *stack, Stream stream, const OpenSpan *listed, uint32_t n_listed) {
    uint32_t n_kept = 0, n_open = 0;
    for (Level *level = &stack->root; level != stack->top;) {
        level = level->inner;
        if (level->stream != stream || level->ended)
            continue;
        OpenSpan span = { level->span.begin_ns, level->span.site };
        n_kept += n_kept == n_open && n_open < n_listed && open_span_equal(&span, &listed[n_open]);
        n_open++;
    }
    abandon(stack, stream, n_open - n_kept, stack->streams[stream].last_ns);
    return n_kept;
}

static bool bridge_hole(SpanStack *stack, const ChunkInfo *info, const OpenSpan *listed, int64_t base_ns) {
    const StreamState *state = &stack->streams[info->stream];
    uint32_t n_kept = keep_listed(stack, info->stream, listed, MIN(info->depth, CHUNK_MAX_FRAMES));
    if (state->started && !state->loss_shown)
        show_gap(stack, info->stream, MIN(state->last_ns, base_ns), base_ns, 0);

    uint32_t flags = base_ns > stack->context->wanted_from_ns ? SPAN_HAS_GAP : 0;
    for (uint32_t i = n_kept; i < info->depth; i++) {
        OpenSpan span = i < CHUNK_MAX_FRAMES ? listed[i] : (OpenSpan){ base_ns, 0, true };
        if (!begin_span(stack, info->stream, span.site, span.begin_ns,
                        flags | (span.begin_unknown ? SPAN_BEGIN_UNKNOWN : 0)))
            return false;
    }
    return true;
}

bool span_stack_enter_chunk(SpanStack *stack, const Chunk *chunk, ChunkReader *reader) {
    StreamState *state = &stack->streams[chunk->info.stream];
    bool follows = state->started && chunk->info.sequence == state->next_sequence;
    OpenSpan listed[CHUNK_MAX_FRAMES];
    if (!chunk_reader_init(reader, chunk, tables_n_sites(stack->context->tables), follows ? NULL : listed) ||
        (!follows && !bridge_hole(stack, &chunk->info, listed, reader->cursor_ns)))
        return false;

    *state = (StreamState){ .started = true,
                            .next_sequence = chunk->info.sequence + 1,
                            .last_ns = reader->cursor_ns };
    if (chunk->info.depth > 0)
        stack->last_ns = MAX(stack->last_ns, reader->cursor_ns);
    return true;
}

/*
 * Plain begins and ends are nearly all events. This takes them until anything else comes, with the state in
 * registers, and leaves the reader at that event.
 */
static void run_plain_scopes(SpanStack *stack, ChunkReader *reader) {
    if (!chunk_reader_has_plain_run(reader))
        return;

    SpanSink *sink = stack->context->sink;
    Level *top = stack->top;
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
        stack->last_ns = MAX(stack->last_ns, ns);
        stack->streams[STREAM_CLIENT].last_ns = MAX(stack->streams[STREAM_CLIENT].last_ns, ns);
    }
    stack->top = top;
    reader->at = at;
    reader->cursor_ns = ns;
}

bool span_stack_add_chunk(SpanStack *stack, const Chunk *chunk) {
    ChunkReader reader;
    if (!span_stack_enter_chunk(stack, chunk, &reader))
        return false;

    Event event;
    bool sound = true;
    do
        run_plain_scopes(stack, &reader);
    while (chunk_reader_next(&reader, &event) && (sound = span_stack_apply(stack, STREAM_CLIENT, &event)));

    sound = sound && !reader.malformed;
    if (!sound)
        stack->streams[STREAM_CLIENT].next_sequence--; /* so that the next chunk comes after a hole */
    return sound;
}

bool span_stack_skim_chunk(SpanStack *stack, const Chunk *chunk) {
    ChunkReader reader;
    chunk_reader_init(&reader, chunk, tables_n_sites(stack->context->tables), NULL);
    for (Event event; chunk_reader_skip_scopes(&reader), chunk_reader_next(&reader, &event);)
        if (!apply_process_event(stack, &event))
            return false;
    return !reader.malformed;
}

void span_stack_lose_chunk(SpanStack *stack, const ChunkInfo *info) {
    stack->streams[info->stream].loss_shown = true;
    show_gap(stack, info->stream, time_clamp(info->base_ns), time_clamp(info->max_ns),
             info->n_events + info->n_lost);
}

void span_stack_end(SpanStack *stack, int64_t ns) {
    ns = MAX(time_clamp(ns), stack->last_ns);
    change_state(stack, ns, THREAD_STATE_UNKNOWN);
    while (stack->top->outer)
        end_span(stack, stack->top, ns, SPAN_END_UNKNOWN);
}
