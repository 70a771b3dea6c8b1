/*
 * This folder lays spans out on tracks for the timeline formats, Chrome JSON and Perfetto. This file pairs
 * the ends of flows into arrows.
 */
#include "daemon/lib/export/timeline/arrows.h"

#include "daemon/lib/base/sorter.h"
#include "daemon/lib/base/units.h"

#define SORT_MEMORY (8 * MIB)

struct Arrows {
    /* Events are sorted by flow and time.
     * The minor key holds the event's number and whether it is outgoing. */
    Sorter *events;
    /* Most events have just the first arrow of their flow.
     * The other ranges are kept, by the event's number. */
    Sorter *exceptions;
    const Record *next_exception;
    uint64_t n_added, n_asked;
};

Arrows *arrows_new(void) {
    return g_memdup2(&(Arrows){ sorter_new(SORT_MEMORY), sorter_new(SORT_MEMORY) }, sizeof(Arrows));
}

void arrows_free(Arrows *arrows) {
    sorter_free(arrows->events);
    sorter_free(arrows->exceptions);
    g_free(arrows);
}

void arrows_add(Arrows *arrows, uint64_t flow, int64_t ns, bool outgoing) {
    sorter_add(arrows->events, (RecordKey){ flow, ns, (int64_t)(arrows->n_added++ << 1 | outgoing) }, 0);
}

static void assign(Arrows *arrows, const RecordKey *event, ArrowRange range) {
    if (range.first > 0 || range.count > 1)
        *(ArrowRange *)sorter_add(arrows->exceptions, (RecordKey){ event->minor >> 1 }, sizeof(range)) =
            range;
}

static bool is_outgoing(const RecordKey *event) {
    return event->minor & 1;
}

/* Pairs an event with the FLOW_INs that follow it, and returns the record after those. */
static const Record *pair_run(Arrows *arrows, RecordKey head, uint64_t *n_arrows) {
    uint64_t first = *n_arrows;
    *n_arrows += !is_outgoing(&head);

    const Record *record;
    while ((record = sorter_next(arrows->events)) && record->key.group == head.group &&
           !is_outgoing(&record->key))
        assign(arrows, &record->key, (ArrowRange){ (*n_arrows)++, 1 });
    *n_arrows = MAX(*n_arrows, first + 1);
    assign(arrows, &head, (ArrowRange){ first, is_outgoing(&head) ? *n_arrows - first : 1 });
    return record;
}

bool arrows_pair(Arrows *arrows, GError **error) {
    for (const Record *record = sorter_next(arrows->events); record;) {
        uint64_t flow = record->key.group, n_arrows = 0;
        while (record && record->key.group == flow)
            record = pair_run(arrows, record->key, &n_arrows);
    }
    arrows->next_exception = sorter_next(arrows->exceptions);
    return arrows_check(arrows, error);
}

ArrowRange arrows_next(Arrows *arrows) {
    ArrowRange range = { 0, 1 };
    if (arrows->next_exception && arrows->next_exception->key.group == arrows->n_asked) {
        range = *(const ArrowRange *)arrows->next_exception->data;
        arrows->next_exception = sorter_next(arrows->exceptions);
    }
    arrows->n_asked++;
    return range;
}

bool arrows_check(const Arrows *arrows, GError **error) {
    return sorter_check(arrows->events, error) && sorter_check(arrows->exceptions, error);
}
