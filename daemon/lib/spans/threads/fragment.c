/*
 * This folder builds one traced thread's spans from its chunks. This file reads a chunk apart from the
 * others, so that chunks can be read in parallel.
 */
#include "daemon/lib/spans/threads/fragment.h"

/* A worker meets a task only in a malformed chunk, whose index entry does not mention it. */
#define TASK_FLAGS (SPAN_TASK | SPAN_CONTINUED)

/* What one chunk knows of a span that is open at its start, at its end, or at both. */
typedef struct SpanPart {
    bool began_earlier, has_ended;
    Span span; /* Its pointers are stale, and the two lists take their place. */
    ArgList args, failure;
} SpanPart;

struct Fragment {
    const Chunk *chunk;
    GArray *parts;  /* SpanPart, in the order in which they left the worker's stack */
    GArray *events; /* Event, or NULL; the values point into the chunk */
    ArgPool pool;
    int64_t last_ns, stream_last_ns;
    bool is_sound;
};

typedef struct FragmentWorker {
    StackContext context;
    Fragment *fragment;
} FragmentWorker;

static void save_part(StackContext *context, Level *level, bool has_ended) {
    Fragment *fragment = ((FragmentWorker *)context)->fragment;
    if (context->sink->leave)
        context->sink->leave(context->sink, &level->span);

    SpanPart part = { level->began_earlier, has_ended, level->span };
    arg_list_add_all(&part.args, &fragment->pool, level->span.args, level->span.n_args);
    if (level->span.failure)
        arg_list_add(&part.failure, &fragment->pool, 0, level->span.failure);
    g_array_append_val(fragment->parts, part);
}

static bool open_listed(SpanStack *stack, const OpenSpan *listed, uint32_t n_listed) {
    for (uint32_t i = 0; i < n_listed; i++) {
        Level *level = span_stack_push(stack, STREAM_CLIENT, 0);
        if (!level)
            return false;
        level->began_earlier = level->special = true;
        level_open(level, stack->context->sink, listed[i].site, listed[i].begin_ns, ORDER_UNKNOWN);
    }
    return true;
}

static bool read_events(ThreadBuilder *thread, const Chunk *chunk) {
    StackContext *context = thread->stack.context;
    OpenSpan listed[CHUNK_MAX_FRAMES];
    ChunkReader reader;
    g_assert(chunk->info.depth <= CHUNK_MAX_FRAMES);
    if (!chunk_reader_init(&reader, chunk, tables_n_sites(context->tables), listed) ||
        !open_listed(&thread->stack, listed, chunk->info.depth))
        return false;

    thread_start_chunk(thread, &chunk->info, &reader);
    return thread_read_chunk(thread, &reader);
}

Fragment *fragment_read(const Tables *tables, const Chunk *chunk, const ChunkPlace *place, SpanSink *fork) {
    Fragment *fragment = g_new(Fragment, 1);
    *fragment = (Fragment){ chunk, g_array_new(false, false, sizeof(SpanPart)) };
    if (place->keeps_process_events)
        fragment->events = g_array_new(false, false, sizeof(Event));
    FragmentWorker worker = {
        { tables, fork, .next_order = place->order, .save_part = save_part, .deferred = fragment->events },
        fragment,
    };

    ThreadBuilder thread;
    thread_builder_init(&thread, &worker.context, chunk->info.thread);
    thread.last_ns = place->previous_ns;
    fragment->is_sound = read_events(&thread, chunk);
    fragment->last_ns = thread.last_ns > place->previous_ns ? thread.last_ns : -TIME_LIMIT_NS;
    fragment->stream_last_ns = thread.streams[STREAM_CLIENT].last_ns;
    while (thread.stack.top->outer)
        span_stack_detach(&thread.stack, false);
    thread_builder_clear(&thread);
    return fragment;
}

static SpanPart *part_at(const Fragment *fragment, guint index) {
    return &g_array_index(fragment->parts, SpanPart, index);
}

void fragment_free(Fragment *fragment) {
    if (!fragment)
        return;
    for (guint i = 0; i < fragment->parts->len; i++) {
        arg_list_clear(&part_at(fragment, i)->args, &fragment->pool);
        arg_list_clear(&part_at(fragment, i)->failure, &fragment->pool);
    }
    g_array_unref(fragment->parts);
    g_clear_pointer(&fragment->events, g_array_unref);
    g_free(fragment);
}

const Chunk *fragment_chunk(const Fragment *fragment) {
    return fragment->chunk;
}

static void add_part(ThreadBuilder *thread, Level *level, const SpanPart *part) {
    Span *span = &level->span;
    level_add_flags(level, part->span.flags & ~TASK_FLAGS);
    add_length(&span->child_ns, part->span.child_ns);
    add_length(&span->user_sum, part->span.user_sum);
    if (part->span.flags & SPAN_TICK) {
        span->tick_budget_ns = part->span.tick_budget_ns;
        span->tick_every = part->span.tick_every;
    }
    /* The arguments are masked again, because one from an earlier chunk may reveal that a value is secret. */
    for (uint32_t i = 0; i < part->args.n_args; i++)
        thread_add_arg(thread, level, part->args.args[i].key, part->args.args[i].value);
    if (part->failure.n_args > 0)
        level_set_failure(level, &thread->stack.context->pool, &part->failure.args[0].value);
}

/* The parts are listed innermost first, and the spans that ended come before those that are still open. */
static void continue_earlier_spans(const Fragment *fragment, ThreadBuilder *thread) {
    Level *level = thread->stack.top;
    for (guint i = 0; i < fragment->parts->len; i++) {
        const SpanPart *part = part_at(fragment, i);
        if (!part->began_earlier)
            continue;
        add_part(thread, level, part);
        if (part->has_ended)
            span_stack_end(&thread->stack, level, part->span.end_ns, 0);
        level = level->outer;
    }
}

static bool begin_new_spans(const Fragment *fragment, ThreadBuilder *thread) {
    for (guint i = fragment->parts->len; i-- > 0;) {
        const SpanPart *part = part_at(fragment, i);
        if (part->began_earlier)
            continue;
        Level *level = span_stack_push(&thread->stack, STREAM_CLIENT, part->span.flags & ~TASK_FLAGS);
        if (!level)
            return false;
        level_open(level, thread->stack.context->sink, part->span.site, part->span.begin_ns,
                   part->span.order);
        add_part(thread, level, part);
    }
    return true;
}

bool fragment_join(const Fragment *fragment, ThreadBuilder *thread) {
    /* Only a malformed chunk disagrees with the stack. The worker has gone by its list, so the list wins. */
    StreamState *stream = &thread->streams[STREAM_CLIENT];
    const Span *top = span_stack_moment(&thread->stack, 0).span;
    if ((top ? top->depth + 1 : 0) != fragment->chunk->info.depth)
        stream->next_sequence = fragment->chunk->info.sequence - 1;
    ChunkReader reader;
    if (!thread_enter_chunk(thread, fragment->chunk, &reader))
        return false;

    continue_earlier_spans(fragment, thread);
    bool is_sound = begin_new_spans(fragment, thread) && fragment->is_sound;
    for (guint i = 0; fragment->events && i < fragment->events->len; i++)
        thread_apply_to_process(thread, &g_array_index(fragment->events, Event, i));
    thread->last_ns = MAX(thread->last_ns, fragment->last_ns);
    stream->last_ns = MAX(stream->last_ns, fragment->stream_last_ns);
    if (!is_sound)
        thread_note_fault(thread, STREAM_CLIENT);
    return is_sound;
}
