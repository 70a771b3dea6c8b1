#include "daemon/lib/spans/backlog.h"

typedef struct WaitingCall {
    SinkCall call;
    ArgList args; /* the copies of a mark's arguments, or of the text of a wait or a wake-up */
} WaitingCall;

void sink_call_make(const SinkCall *call, SpanSink *sink) {
    switch (call->kind) {
    case CALL_BEGIN:
        if (sink->begin)
            sink->begin(sink, call->at.span);
        return;
    case CALL_MARK:
        return sink->mark(sink, &call->at, call->site, call->args, call->n_args);
    case CALL_FLOW:
        return sink->flow(sink, &call->at, call->number, call->outgoing);
    case CALL_COUNTER_ADD:
        return sink->counter_add(sink, &call->at, call->site, &call->amount);
    case CALL_GAP:
        return sink->gap(sink, &call->at, call->end_ns, call->number);
    case CALL_STATE:
        return sink->state(sink, &call->at, call->end_ns, call->number);
    case CALL_SAMPLE:
        return sink->sample(sink, &call->at, &call->sample);
    case CALL_WAIT:
        return sink->wait(sink, &call->at, &call->wait);
    case CALL_WAKE:
        return sink->wake(sink, &call->at, &call->wake);
    case CALL_CONTEXT:
        return sink->context(sink, &call->at, &call->trace);
    case CALL_TASK_IDLE:
        return sink->task_idle(sink, &call->at, &call->idle);
    case CALL_TASK_EVENT:
        return sink->task_event(sink, &call->at, &call->event);
    }
}

static WaitingCall *append(Backlog *backlog) {
    if (backlog->n_calls == backlog->capacity) {
        backlog->capacity = MAX(backlog->capacity * 2, 4);
        backlog->calls = g_renew(WaitingCall, backlog->calls, backlog->capacity);
    }
    return &backlog->calls[backlog->n_calls++];
}

void backlog_add_begin(Backlog *backlog, Span *span) {
    SinkCall *call = &append(backlog)->call;
    call->kind = CALL_BEGIN;
    call->at = (Moment){ span->thread, span->begin_ns, span };
}

static void copy_frames(StackSample *sample) {
    size_t size = sample->n_frames * sizeof(uint32_t);
    sample->sites = g_memdup2(sample->sites, size);
    sample->frames = g_memdup2(sample->frames, size);
}

static Value *text_of(SinkCall *call) {
    switch (call->kind) {
    case CALL_WAIT:
        return &call->wait.object;
    case CALL_WAKE:
        return &call->wake.waker_name;
    case CALL_TASK_EVENT:
        return &call->event.value;
    default:
        return NULL;
    }
}

void backlog_add(Backlog *backlog, ArgPool *pool, const SinkCall *call) {
    WaitingCall *waiting = append(backlog);
    *waiting = (WaitingCall){ *call };
    SinkCall *copy = &waiting->call;
    if (call->kind == CALL_MARK) {
        arg_list_add_all(&waiting->args, pool, call->args, call->n_args);
        copy->args = waiting->args.args;
        copy->n_args = waiting->args.n_args;
    } else if (text_of(copy)) {
        Value text = *text_of(copy);
        arg_list_add(&waiting->args, pool, 0, &text);
        *text_of(copy) = waiting->args.args[0].value;
    } else if (call->kind == CALL_SAMPLE) {
        copy_frames(&copy->sample);
    }
}

static void forget(WaitingCall *waiting, ArgPool *pool) {
    if (waiting->call.kind == CALL_BEGIN)
        return;
    arg_list_clear(&waiting->args, pool);
    if (waiting->call.kind == CALL_SAMPLE) {
        g_free((void *)waiting->call.sample.sites);
        g_free((void *)waiting->call.sample.frames);
    }
}

const SinkCall *backlog_call(const Backlog *backlog, uint32_t position) {
    return &backlog->calls[position].call;
}

void backlog_release(Backlog *backlog, ArgPool *pool, SpanSink *sink) {
    for (uint32_t i = 0; i < backlog->n_calls; i++) {
        sink_call_make(&backlog->calls[i].call, sink);
        forget(&backlog->calls[i], pool);
    }
    backlog->n_calls = 0;
}

void backlog_drop_span(Backlog *backlog, ArgPool *pool, uint32_t position) {
    Span *parent = backlog->calls[position].call.at.span->parent;
    uint32_t n_kept = position;
    for (uint32_t i = position + 1; i < backlog->n_calls; i++) {
        WaitingCall *waiting = &backlog->calls[i];
        waiting->call.at.span = parent;
        if (waiting->call.outlives_span)
            backlog->calls[n_kept++] = *waiting;
        else
            forget(waiting, pool);
    }
    backlog->n_calls = n_kept;
}

int64_t backlog_time(const Backlog *backlog) {
    return backlog->n_calls ? backlog->calls[0].call.at.ns : INT64_MAX;
}

void backlog_clear(Backlog *backlog, ArgPool *pool) {
    for (uint32_t i = 0; i < backlog->n_calls; i++)
        forget(&backlog->calls[i], pool);
    g_free(backlog->calls);
    *backlog = (Backlog){ 0 };
}
