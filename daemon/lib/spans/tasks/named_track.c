#include "daemon/lib/spans/tasks/named_track.h"

Event *named_track_copy_event(const Event *event) {
    size_t size = event->value.type >= VALUE_STRING ? event->value.size : 0;
    Event *copy = g_malloc(sizeof(Event) + size);
    *copy = *event;
    if (event->value.type >= VALUE_STRING)
        copy->value.bytes = size ? memcpy(copy + 1, event->value.bytes, size) : "";
    return copy;
}

/* After a gap, the next end may belong to a span whose begin was lost, so no open span can wait for it. */
static Task *find_track(TaskTable *table, const NameKey *key) {
    Task *track = task_table_find(table, key);
    if (!track || !track->is_unsure)
        return track;
    task_table_abandon(table, track, track->last_ns);
    return NULL;
}

static Task *begin_span(TaskTable *table, Task *track, const NameKey *key, uint32_t thread,
                        const Event *event) {
    if (!track) {
        task_table_make_room(table);
        track = task_table_add(table, key, event->track, thread, event->ns);
        task_table_bind(table, track);
    }
    bool is_end = event->kind == EVENT_TRACK_END;
    task_begin_span(&table->context, track,
                    &(Span){ .site = is_end ? 0 : event->site,
                             .thread = thread,
                             .begin_ns = event->ns,
                             .flags = SPAN_EXPLICIT_TIME | (is_end ? SPAN_BEGIN_UNKNOWN : 0) });
    return track;
}

static void describe_span(TaskTable *table, Task *track, uint32_t thread, const Event *event) {
    SpanSink *sink = table->context.sink;
    Span *span = &track->top->span;
    if (event->kind == EVENT_ARG)
        task_add_part(&table->context, track->top,
                      &(Span){ .args = &(Arg){ event->site, event->value }, .n_args = 1 });
    else if (event->kind == EVENT_ERROR)
        task_add_part(&table->context, track->top, &(Span){ .failure = &event->value });
    else if (sink->flow)
        sink->flow(sink, &(Moment){ thread, span->begin_ns, span }, event->id, event->kind == EVENT_FLOW_OUT);
}

void named_track_apply(TaskTable *table, uint32_t thread, int64_t called_ns, const Event *event) {
    NameKey key =
        task_table_key(table, thread, tables_name_id(table->context.stacks->tables, event->track), 0);
    Task *track = find_track(table, &key);
    if (!(TRACK_KINDS & 1U << event->kind)) {
        if (track)
            describe_span(table, track, thread, event);
        return;
    }

    /* A program that never ends its spans must not grow the track for ever. */
    if (track && track->top->span.depth >= CHUNK_MAX_FRAMES)
        task_table_abandon(table, g_steal_pointer(&track), event->ns);
    if (!track || event->kind == EVENT_TRACK_BEGIN)
        track = begin_span(table, track, &key, thread, event);
    track->thread = thread;
    track->called_ns = called_ns;
    track->last_ns = MAX(track->last_ns, event->ns);
    if (event->kind == EVENT_TRACK_END)
        task_end_span(&table->context, track, event->ns, 0);
    if (!track->top)
        task_table_end(table, track, event->ns, 0);
}
