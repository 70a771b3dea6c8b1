/*
 * A trace interleaves sequences of packets, one for each writer. A sequence keeps state that its later
 * packets lean on: interned texts, defaults, and clocks that count from the previous packet.
 */
#pragma once

#include "daemon/lib/import/perfetto/message.h"
#include "daemon/lib/import/writer.h"

enum {
    CLOCK_ID_REALTIME = 1,
    CLOCK_ID_MONOTONIC = 3,
    CLOCK_ID_BOOTTIME = 6
};

/* The values are the field numbers of InternedData. */
typedef enum InternedKind {
    INTERNED_CATEGORY = 1,
    INTERNED_NAME = 2,
    INTERNED_KEY = 3,
    INTERNED_VALUE = 29,
} InternedKind;

typedef struct PacketSequence {
    GHashTable *texts;  /* by id << 5 | InternedKind */
    GHashTable *sites;  /* a cache of the sites that interned texts stand for */
    GHashTable *clocks; /* TraceClock by id, for the ids that are private to a sequence */
    uint64_t default_clock, default_track;
    bool is_valid;       /* The state is whole: it has been cleared, and no packet was lost since. */
    uint64_t generation; /* This changes whenever the state is cleared. */
    bool is_own;         /* Our export wrote the sequence. */
    /* Old writers give their thread in a packet, and times as deltas in each event. */
    ImportThread *thread;
    uint64_t thread_ns;
} PacketSequence;

typedef struct Sequences {
    GHashTable *by_id;
    GHashTable *clocks; /* TraceClock by id, for the ids that hold in the whole trace */
    uint64_t trace_clock;
} Sequences;

void sequences_init(Sequences *sequences);
void sequences_clear(Sequences *sequences);
PacketSequence *sequences_find(Sequences *sequences, uint32_t id);

void sequence_reset(PacketSequence *sequence);
void sequence_intern(PacketSequence *sequence, WireMessage interned_data);
/* Returns NULL for an id that the sequence has not defined. */
const char *sequence_text(const PacketSequence *sequence, InternedKind kind, uint64_t id);
void sequence_set_defaults(PacketSequence *sequence, WireMessage defaults);

/* Relates the snapshot's clocks to the trace's,
 * and gives the tables a time of day if the snapshot has one. */
void sequence_read_clocks(Sequences *sequences, PacketSequence *sequence, WireMessage snapshot,
                          Tables *tables);
/* Converts a packet's timestamp, once. Clock 0 is the default. Returns false if no snapshot has the clock. */
bool sequence_time(Sequences *sequences, PacketSequence *sequence, uint64_t clock_id, uint64_t timestamp,
                   int64_t *ret_ns);
