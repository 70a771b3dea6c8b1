/* A place among the records of a block, in the daemon's private copy of it, with the thread's time there. */
#pragma once

#include "daemon/capture/chunk.h"
#include "daemon/timebase.h"
#include "ipc/records.h"

typedef struct RecordCursor {
    const uint64_t *at, *end;
    uint64_t time; /* the client's clock; only its high half is kept exact */
    int64_t ns;    /* never decreases */
    Stretch stretch;
    Timebase *timebase; /* NULL if the client's clock is CLOCK_MONOTONIC */
    bool may_pair;      /* one new pairing covers all that was committed before this drain began */
} RecordCursor;

int64_t cursor_to_ns(RecordCursor *cursor, uint64_t time);
/* A clock that steps back stands still instead, so that no span has a negative length. */
int64_t cursor_advance_to(RecordCursor *cursor, uint64_t time);
/* Reads an event, whose site is the client's. Returns false, without moving, at a note, a fault or the end.
 */
bool cursor_next(RecordCursor *cursor, Event *ret);

/* The part of the cursor's stretch that records can fall in, arranged so that one multiplication times a
 * word. */
typedef struct Window {
    uint64_t start, length; /* as words */
    int64_t start_ns;
    uint64_t rate;
} Window;

Window cursor_window(const RecordCursor *cursor);

static inline int64_t window_ns(const Window *window, uint64_t word) {
    return window->start_ns + (int64_t)((unsigned __int128)(word - window->start) * window->rate >> 64);
}

/* How many words the event's record takes, or 0 if this word starts none. */
static inline size_t record_words(uint64_t word) {
    unsigned kind = record_kind(word);
    if (kind != RECORD_ARG)
        return kind == RECORD_INVALID || kind > RECORD_FLOW_IN ? 0 : kind < RECORD_SET_INT ? 1 : 2;

    uint64_t size = record_high(word) >> 3, type = record_high(word) & 7;
    bool is_valid =
        type < RING_STRING ? size == sizeof(uint64_t) : type <= RING_BYTES && size <= RING_MAX_VALUE_SIZE;
    return is_valid ? 1 + words_for(size) : 0;
}

static inline Value record_value(const uint64_t *record) {
    ValueType type = record_high(*record) & 7;
    if (type < VALUE_STRING)
        return (Value){ .type = type, .natural = record[1] };
    return (Value){ .type = type, .size = record_high(*record) >> 3, .bytes = (const char *)&record[1] };
}

/* All but its time. Filled in place: copying a struct whose fields were just stored stalls the CPU. */
static inline void record_event(const uint64_t *record, Event *ret) {
    static const uint8_t kinds[] = {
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
    unsigned kind = record_kind(*record);
    *ret = (Event){ .kind = kinds[kind], .site = record_site(*record) };
    if (kind == RECORD_ARG) {
        ret->value = record_value(record);
    } else if (kind >= RECORD_SET_INT) {
        ret->id = ret->value.natural = record[1];
        ret->value.type = kind == RECORD_SET_DOUBLE || kind == RECORD_ADD_DOUBLE ? VALUE_DOUBLE : VALUE_INT;
    }
}
