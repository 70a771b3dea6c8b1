#include "daemon/client/record_cursor.h"

#include "ipc/clock.h"

static ClockSegment find_stretch(RecordCursor *cursor, uint64_t time) {
    if (!cursor->timebase) {
        int64_t now_ns = monotonic_ns();
        uint64_t clients_now = MAX(now_ns + cursor->offset_ns, 0);
        if (time > clients_now)
            return (ClockSegment){ time, 1, now_ns, 0 };
        return (ClockSegment){ 0, clients_now + 1, -cursor->offset_ns, UINT64_C(1) << STRETCH_SHIFT };
    }
    if (time >= timebase_latest(cursor->timebase)->ticks && cursor->may_pair) {
        cursor->may_pair = false;
        timebase_add(cursor->timebase, pairing_now());
    }
    return timebase_stretch(cursor->timebase, time);
}

int64_t cursor_to_ns(RecordCursor *cursor, uint64_t time) {
    if (!stretch_holds(&cursor->stretch, time))
        cursor->stretch = find_stretch(cursor, time);
    return stretch_ns(&cursor->stretch, time);
}

int64_t cursor_advance_to(RecordCursor *cursor, uint64_t time) {
    int64_t ns = cursor_to_ns(cursor, time);
    cursor->time = time;
    return cursor->ns = MAX(cursor->ns, ns);
}

WordClock cursor_word_clock(const RecordCursor *cursor) {
    const ClockSegment *stretch = &cursor->stretch;
    uint64_t lowest = record_time(0, cursor->time);
    uint64_t start = MAX(stretch->start, lowest),
             end = MIN(stretch->start + stretch->length, lowest + UINT32_MAX);
    if (start >= end)
        return (WordClock){ 0 };
    return (WordClock){ start << 32, (end - start) << 32, stretch_ns(stretch, start),
                        stretch->rate >> (STRETCH_SHIFT - 32) };
}

/* How many words the event's record takes, or 0 if this word starts none. */
static size_t record_words(uint64_t word) {
    unsigned kind = record_kind(word);
    if (kind == RECORD_ARG)
        return record_arg_words(word);
    if (kind == RECORD_INVALID || kind > RECORD_FLOW_IN)
        return 0;
    return kind < RECORD_SET_INT ? 1 : 2;
}

static Value record_value(const uint64_t *record) {
    ValueType type = record_high(*record) & 7;
    if (type < VALUE_STRING)
        return (Value){ .type = type, .natural = record[1] };
    return (Value){ .type = type, .size = record_high(*record) >> 3, .bytes = (const char *)&record[1] };
}

/*
 * Decodes all of an event but its time. The event is filled in place, because copying a struct whose
 * fields were just stored stalls the CPU.
 */
static void record_event(const uint64_t *record, Event *ret) {
    unsigned kind = record_kind(*record);
    *ret = (Event){ .kind = record_event_kind(*record), .site = record_site(*record) };
    if (kind == RECORD_ARG) {
        ret->value = record_value(record);
    } else if (kind >= RECORD_SET_INT) {
        ret->id = ret->value.natural = record[1];
        ret->value.type = kind == RECORD_SET_DOUBLE || kind == RECORD_ADD_DOUBLE ? VALUE_DOUBLE : VALUE_INT;
    }
}

bool cursor_next(RecordCursor *cursor, Event *ret) {
    size_t n_words = cursor->at < cursor->end ? record_words(*cursor->at) : 0;
    if (n_words == 0 || n_words > (size_t)(cursor->end - cursor->at))
        return false;
    record_event(cursor->at, ret);
    ret->ns = ret->kind == EVENT_ARG ? cursor->ns
                                     : cursor_advance_to(cursor, record_time(*cursor->at, cursor->time));
    cursor->at += n_words;
    return true;
}
