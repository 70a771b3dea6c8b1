/*
 * A cursor is a position in the daemon's private copy of a block, together with the thread's time at that
 * position.
 */
#pragma once

#include "daemon/lib/capture/chunk.h"
#include "daemon/runtime/timebase.h"
#include "ipc/records.h"

/* This many bytes past the end of the records may be read, which allows copies of a fixed size. */
#define RECORD_CURSOR_SLACK 16

/* Turns a CLOCK_MONOTONIC time that a client gave into the daemon's. */
static inline int64_t given_time_ns(uint64_t ns, int64_t offset_ns) {
    return time_clamp((int64_t)MIN(ns, (uint64_t)TIME_LIMIT_NS) - offset_ns);
}

typedef struct RecordCursor {
    const uint64_t *at, *end;
    uint64_t time; /* the client's clock; only its high half is kept exact */
    int64_t ns;    /* never decreases */
    ClockSegment stretch;
    int64_t offset_ns;  /* by which the client's CLOCK_MONOTONIC is ahead of the daemon's */
    Timebase *timebase; /* NULL if the client's clock is CLOCK_MONOTONIC */
    bool may_pair;      /* one new pairing covers all that was committed before this drain began */
} RecordCursor;

int64_t cursor_to_ns(RecordCursor *cursor, uint64_t time);
/* A clock that steps back stands still instead, so that no span has a negative length. */
int64_t cursor_advance_to(RecordCursor *cursor, uint64_t time);
/* Reads an event, whose site is the client's.
 * Returns false, without moving, at a note, a fault or the end. */
bool cursor_next(RecordCursor *cursor, Event *ret);

/* The part of the cursor's stretch that records can fall in, arranged so that one multiplication times a
 * word. */
typedef struct WordClock {
    uint64_t start, length; /* as words */
    int64_t start_ns;
    uint64_t rate;
} WordClock;

WordClock cursor_word_clock(const RecordCursor *cursor);

static inline int64_t word_clock_ns(const WordClock *clock, uint64_t word) {
    return clock->start_ns + (int64_t)((unsigned __int128)(word - clock->start) * clock->rate >> 64);
}

/* Returns the words that an argument takes, or 0 if it is malformed. */
static inline size_t record_arg_words(uint64_t word) {
    uint64_t size = record_high(word) >> 3, type = record_high(word) & 7;
    bool is_valid =
        type < RING_STRING ? size == sizeof(uint64_t) : type <= RING_BYTES && size <= RING_MAX_VALUE_SIZE;
    return G_LIKELY(is_valid) ? 1 + words_for(size) : 0;
}

static inline EventKind record_event_kind(uint64_t word) {
    static const uint8_t kinds[16] = {
        [RECORD_BEGIN] = EVENT_BEGIN,
        [RECORD_END] = EVENT_END,
        [RECORD_ARG] = EVENT_ARG,
        [RECORD_MARK] = EVENT_MARK,
        [RECORD_SET_INT] = EVENT_COUNTER_SET,
        [RECORD_SET_DOUBLE] = EVENT_COUNTER_SET,
        [RECORD_ADD_INT] = EVENT_COUNTER_ADD,
        [RECORD_ADD_DOUBLE] = EVENT_COUNTER_ADD,
        [RECORD_ASYNC_BEGIN] = EVENT_ASYNC_BEGIN,
        [RECORD_ASYNC_END] = EVENT_ASYNC_END,
        [RECORD_FLOW_OUT] = EVENT_FLOW_OUT,
        [RECORD_FLOW_IN] = EVENT_FLOW_IN,
    };
    return kinds[record_kind(word)];
}
