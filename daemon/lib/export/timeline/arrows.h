/*
 * Turns flows into arrows. A program may reuse a flow's id, and receive one flow in many places, while a
 * viewer wants each id started once and ended once. So every FLOW_IN is paired with the latest FLOW_OUT of
 * its id, and each pair gets an id of its own; the first pair keeps the program's id.
 */
#pragma once

#include <stdint.h>

#include "daemon/lib/base/error.h"

typedef struct Arrows Arrows;

/* The arrows that start or end at one flow event. */
typedef struct ArrowRange {
    uint64_t first, count;
} ArrowRange;

Arrows *arrows_new(void);
void arrows_free(Arrows *arrows);

/* The caller adds every flow event, pairs them, and then asks for each event's range in the same order. */
void arrows_add(Arrows *arrows, uint64_t flow, int64_t ns, bool outgoing);
bool arrows_pair(Arrows *arrows, GError **error);
ArrowRange arrows_next(Arrows *arrows);
bool arrows_check(const Arrows *arrows, GError **error);

static inline uint64_t arrow_id(uint64_t flow, uint64_t arrow) {
    /* Large odd factors scatter the later arrows, away from the ids that programs count through. */
    return arrow ? flow * UINT64_C(0x9e3779b97f4a7c15) + arrow * UINT64_C(0xbf58476d1ce4e5b9) : flow;
}
