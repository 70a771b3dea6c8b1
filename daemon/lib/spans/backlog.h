/* Calls to a sink as data, and a list of them that wait until it is known whether their span is kept. */
#pragma once

#include "daemon/lib/spans/arg_list.h"

typedef enum CallKind {
    CALL_BEGIN, /* of at.span */
    CALL_MARK,
    CALL_FLOW,
    CALL_COUNTER_ADD,
    CALL_GAP,
    CALL_STATE,
    CALL_SAMPLE,
    CALL_WAIT,
    CALL_WAKE,
    CALL_CONTEXT,
    CALL_TASK_IDLE,
    CALL_TASK_EVENT,
} CallKind;

typedef struct SinkCall {
    CallKind kind;
    bool
        outlives_span; /* If its span is dropped, the call goes to the parent instead of being dropped too. */
    Moment at;
    uint32_t site;
    int64_t end_ns;  /* of a gap or a state */
    uint64_t number; /* a flow's id, the events lost, or a ThreadState */
    union {
        bool outgoing;
        Value amount;
        struct {
            const Arg *args;
            uint32_t n_args;
        };
        StackSample sample;
        ThreadWait wait;
        ThreadWake wake;
        TraceContext trace;
        TaskIdle idle;
        Event event;
    };
} SinkCall;

void sink_call_make(const SinkCall *call, SpanSink *sink);

/* A zeroed backlog is empty. */
typedef struct Backlog {
    struct WaitingCall *calls;
    uint32_t n_calls, capacity;
} Backlog;

void backlog_add_begin(Backlog *backlog, Span *span);
/* Copies all that the call points to, except its span. */
void backlog_add(Backlog *backlog, ArgPool *pool, const SinkCall *call);
const SinkCall *backlog_call(const Backlog *backlog, uint32_t position);
/* Makes the calls in order, and empties the list. */
void backlog_release(Backlog *backlog, ArgPool *pool, SpanSink *sink);
/* Removes the begin at `position`, and the later calls that do not outlive their span. */
void backlog_drop_span(Backlog *backlog, ArgPool *pool, uint32_t position);
/* Returns the time of the first call, or INT64_MAX. */
int64_t backlog_time(const Backlog *backlog);
void backlog_clear(Backlog *backlog, ArgPool *pool);
