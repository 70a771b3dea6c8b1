#include "daemon/record_cursor.h"

#include "ipc/clock.h"

static Stretch find_stretch(RecordCursor *cursor, uint64_t time) {
    if (!cursor->timebase) {
        uint64_t now_ns = monotonic_ns();
        return time <= now_ns ? (Stretch){ 0, now_ns + 1, 0, UINT64_C(1) << STRETCH_SHIFT }
                              : (Stretch){ time, 1, (int64_t)now_ns, 0 };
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

Window cursor_window(const RecordCursor *cursor) {
    const Stretch *stretch = &cursor->stretch;
    uint64_t lowest = record_time(0, cursor->time);
    uint64_t start = MAX(stretch->start, lowest),
             end = MIN(stretch->start + stretch->length, lowest + UINT32_MAX);
    if (start >= end)
        return (Window){ 0 };
    return (Window){ start << 32, (end - start) << 32, stretch_ns(stretch, start),
                     stretch->rate >> (STRETCH_SHIFT - 32) };
}

Event record_event(const uint64_t *record) {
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
    Event event = { .kind = kinds[kind], .site = record_site(*record) };
    if (kind == RECORD_ARG) {
        event.value = record_value(record);
    } else if (kind >= RECORD_SET_INT) {
        event.id = event.value.natural = record[1];
        event.value.type = kind == RECORD_SET_DOUBLE || kind == RECORD_ADD_DOUBLE ? VALUE_DOUBLE : VALUE_INT;
    }
    return event;
}

bool cursor_next(RecordCursor *cursor, Event *ret) {
    size_t n_words = cursor->at < cursor->end ? record_words(*cursor->at) : 0;
    if (n_words == 0 || n_words > (size_t)(cursor->end - cursor->at))
        return false;
    *ret = record_event(cursor->at);
    ret->ns = ret->kind == EVENT_ARG ? cursor->ns
                                     : cursor_advance_to(cursor, record_time(*cursor->at, cursor->time));
    cursor->at += n_words;
    return true;
}
