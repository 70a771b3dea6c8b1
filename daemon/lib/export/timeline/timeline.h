/*
 * What the Chrome JSON and Perfetto exports share: a capture laid out on tracks. A viewer treats a track as a
 * stack, so whatever would not nest on its thread's track goes to a lane beside it.
 *
 * The order of the entries follows from the events alone, never from how they were cut into chunks: each
 * thread in turn, then thread states, samples, async spans, counters and notices. Equal captures therefore
 * give equal bytes.
 */
#pragma once

#include "daemon/lib/export/export.h"

typedef enum TrackKind {
    TRACK_PROCESS,
    TRACK_THREAD,
    TRACK_LANE,    /* of a thread */
    TRACK_ASYNC,   /* of a process */
    TRACK_COUNTER, /* of a process */
} TrackKind;

typedef struct Track Track;
struct Track {
    TrackKind kind;
    uint64_t uuid; /* from 1 */
    Track *parent;
    const char *name;
    /* As the viewer sees them: the real ones, unless they are reused or out of its range. */
    int32_t pid, tid;
    const Process *process; /* of a process's track; NULL for the one that holds notices */
    const Thread *thread;   /* of a thread's track, likewise */

    uint32_t depth;
    GSequence *pool; /* where a lane waits between spans */
    int64_t free_ns; /* the end of its last one */

    char text[48]; /* the format's own */
    uint32_t text_size;
};

typedef enum EntryKind {
    ENTRY_BEGIN,
    ENTRY_END,
    ENTRY_INSTANT,
    ENTRY_COUNTER,
    ENTRY_FLOW_OUT,
    ENTRY_FLOW_IN,
} EntryKind;

typedef struct Entry {
    EntryKind kind;
    Track *track;
    int64_t ns;
    uint32_t site; /* for timeline_site() */
    bool explicit_time, unknown_time, derived;
    const Arg *args; /* those of one name are adjacent, and have the same key */
    uint32_t n_args;
    const Track *thread; /* that began an async span */
    Value value;         /* a counter's, or a flow's id */
} Entry;

/* Sites that the export adds. They have the ids that follow the capture's. */
typedef enum Label {
    LABEL_RUNNING, /* in the order of ThreadState */
    LABEL_PREEMPTED,
    LABEL_BLOCKED,
    LABEL_GAP,
    LABEL_FLOW,
    LABEL_BEGIN_UNKNOWN,
    LABEL_END_UNKNOWN,
    LABEL_ASYNC_ID, /* keys of arguments from here on */
    LABEL_INCOMPLETE,
    LABEL_CLIPPED,
    LABEL_TRIGGER,
    LABEL_BUDGET,
    LABEL_EVERY,
    LABEL_OVER_BUDGET,
    LABEL_LOST,
    LABEL_LENGTH,
    LABEL_STACK,
    N_LABELS,
} Label;

/* A format embeds this as its first member. */
typedef struct Timeline Timeline;
struct Timeline {
    /* Before the track's first entry, and after its parent's. */
    void (*declare)(Timeline *timeline, Track *track);
    void (*write)(Timeline *timeline, const Entry *entry);
    /* Short cuts for entries with nothing more to say, on the track that has the focus. */
    void (*begin)(Timeline *timeline, Track *track, int64_t ns, uint32_t site);
    void (*end)(Timeline *timeline, Track *track, int64_t ns);
    /* Optional. Time starts over, and most of what follows is on this track, unless it is NULL. */
    void (*focus)(Timeline *timeline, const Track *track);
    /* Optional. `thread` may be NULL. */
    void (*notice)(Timeline *timeline, const Notice *notice, const Track *thread);

    Export *export;
    uint32_t first_label, n_sites;
    Site *labels;
    int64_t min_ns, max_ns; /* of the entries so far */
};

void timeline_init(Timeline *timeline, Export *export);
void timeline_clear(Timeline *timeline);
const Site *timeline_site(const Timeline *timeline, uint32_t id);

/* The time to count from, so that no entry's is negative or above `limit_ns`: 0 where that will do. */
bool timeline_find_origin(Export *export, int64_t limit_ns, int64_t *ret_ns, GError **error);
bool timeline_write(Timeline *timeline, GError **error);

/* What a viewer should show about the capture: keys, each followed by its value. No key repeats. */
GPtrArray *timeline_facts(const Tables *tables);
/* The same about a process, as phrases. */
GPtrArray *timeline_process_labels(const Track *track);
/* A lane's includes its thread's, since viewers list them side by side. */
char *timeline_track_title(const Track *track);
