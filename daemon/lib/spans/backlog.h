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
} CallKind;

typedef struct SinkCall {
    CallKind kind;
    bool outlives_span; /* if its span is dropped it goes to the parent, rather than with the span */
    Moment at;
    uint32_t site;
    int64_t ns;      /* the end of a gap or state, or the weight of a sample */
    uint64_t number; /* a flow's id, the events lost, or a ThreadState */
    bool outgoing;
    Value amount;
    uint32_t n_items;
    union {
        const Arg *args;
        const uint32_t *sites;
    };
} SinkCall;

void sink_call_make(const SinkCall *call, SpanSink *sink);

/* All zeroes is empty. */
typedef struct Backlog {
    struct WaitingCall *calls;
    uint32_t n_calls, capacity;
} Backlog;

void backlog_add_begin(Backlog *backlog, Span *span);
/* Copies what the call points to, its span aside. */
void backlog_add(Backlog *backlog, ArgPool *pool, const SinkCall *call);
/* Makes the calls in order, and empties the list. */
void backlog_release(Backlog *backlog, ArgPool *pool, SpanSink *sink);
/* Removes the begin at `position`, and what came after it unless that outlives its span. */
void backlog_drop_span(Backlog *backlog, ArgPool *pool, uint32_t position);
/* Of the first call, or INT64_MAX. */
int64_t backlog_time(const Backlog *backlog);
void backlog_clear(Backlog *backlog, ArgPool *pool);
