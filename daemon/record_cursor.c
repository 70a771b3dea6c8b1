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
