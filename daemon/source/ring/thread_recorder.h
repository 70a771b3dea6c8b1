/* A tap is one session's share of one thread: it applies the session's filter and makes that thread's chunks.
 */
#pragma once

#include "daemon/client/record_cursor.h"
#include "daemon/client/ring_reader.h"
#include "daemon/lib/capture/chunk_writer.h"
#include "daemon/source/ring/subscription.h"

/* The spans that a thread has open in its ring. Their sites are still the client's. */
typedef struct Stack {
    uint32_t low, depth; /* those below `low` have been open since the record before */
    uint32_t n_frames;   /* the deeper ones are not known */
    OpenSpan frames[RING_MAX_FRAMES];
} Stack;

typedef enum TapState {
    TAP_WAITING, /* for a list of the open spans; what comes before it is older than the session */
    TAP_BLIND,   /* takes events, but knows only the spans that it has seen begin */
    TAP_IN_STEP,
} TapState;

struct Tap {
    Member *member;
    Ring *ring; /* NULL for the tap that counts the losses of threads without one */
    GList link; /* in the member's list */
    TapState state;
    uint32_t depth;
    GByteArray *kept;   /* by depth: whether the session kept that span */
    uint64_t n_flushed; /* events, kept and lost */
    ChunkWriter writer;
};

Tap *tap_new(Member *member, Ring *ring);
Tap *tap_find(const Member *member, const Ring *ring);
/* If the ring holds the session's position from an earlier daemon, carries on with that thread. */
void tap_resume(Member *member, Ring *ring);
/* Flushes it first. */
void tap_free(Tap *tap);

/* Moves the cursor up to a note, a fault or the end. */
void tap_take_records(Tap *tap, RecordCursor *cursor);
/* The event's site is the client's. */
void tap_take_event(Tap *tap, const Event *event);
void tap_take_gap(Tap *tap, uint64_t n_lost, int64_t from_ns, int64_t to_ns);
void tap_take_stack(Tap *tap, const Stack *stack);

/* Brings the thread's row up to date with its ring. */
void tap_note_thread(Tap *tap);
void tap_write_position(Tap *tap);
