#include "daemon/lib/import/perfetto/sequence.h"

enum {
    FIRST_PRIVATE_CLOCK = 64,
    FIRST_CUSTOM_CLOCK = 128
};

/* These are field numbers. */
enum {
    INTERNED_ID = 1,
    INTERNED_TEXT = 2
};
enum {
    DEFAULTS_TRACK_EVENT = 11,
    DEFAULTS_CLOCK = 58,
    TRACK_EVENT_DEFAULTS_TRACK = 11
};
enum {
    SNAPSHOT_CLOCK = 1,
    SNAPSHOT_PRIMARY = 2
};
enum {
    READING_ID = 1,
    READING_TIMESTAMP = 2,
    READING_IS_INCREMENTAL = 3,
    READING_UNIT = 4
};

/* The arithmetic is unsigned, so that a hostile file can only make it wrap. */
typedef struct TraceClock {
    uint64_t lead_ns; /* the trace's clock less this one */
    uint64_t unit_ns, last_ns;
    bool is_incremental;
} TraceClock;

static GHashTable *table_new(GDestroyNotify free_value) {
    return g_hash_table_new_full(NULL, NULL, NULL, free_value);
}

static void free_sequence(void *pointer) {
    PacketSequence *sequence = pointer;
    g_hash_table_unref(sequence->texts);
    g_hash_table_unref(sequence->sites);
    g_hash_table_unref(sequence->clocks);
    g_free(sequence);
}

void sequences_init(Sequences *sequences) {
    *sequences = (Sequences){ table_new(free_sequence), table_new(g_free), CLOCK_ID_BOOTTIME };
}

void sequences_clear(Sequences *sequences) {
    g_hash_table_unref(sequences->by_id);
    g_hash_table_unref(sequences->clocks);
}

PacketSequence *sequences_find(Sequences *sequences, uint32_t id) {
    PacketSequence *sequence = g_hash_table_lookup(sequences->by_id, GUINT_TO_POINTER(id));
    if (!sequence) {
        sequence = g_memdup2(&(PacketSequence){ table_new(g_free), table_new(NULL), table_new(g_free) },
                             sizeof(*sequence));
        g_hash_table_insert(sequences->by_id, GUINT_TO_POINTER(id), sequence);
    }
    return sequence;
}

void sequence_reset(PacketSequence *sequence) {
    g_hash_table_remove_all(sequence->texts);
    g_hash_table_remove_all(sequence->sites);
    sequence->default_clock = sequence->default_track = 0;
    sequence->is_valid = true;
}

static void *text_key(uint64_t kind, uint64_t id) {
    return GSIZE_TO_POINTER(id << 5 | kind);
}

void sequence_intern(PacketSequence *sequence, WireMessage interned_data) {
    for (WireField field; message_next(&interned_data, &field);) {
        if (field.number > INTERNED_KEY && field.number != INTERNED_VALUE)
            continue;
        void *key = text_key(field.number, message_find(field.bytes, INTERNED_ID).value);
        if (!g_hash_table_insert(sequence->texts, key,
                                 message_text(message_find(field.bytes, INTERNED_TEXT).bytes)))
            g_hash_table_remove_all(sequence->sites);
    }
}

const char *sequence_text(const PacketSequence *sequence, InternedKind kind, uint64_t id) {
    return g_hash_table_lookup(sequence->texts, text_key(kind, id));
}

void sequence_set_defaults(PacketSequence *sequence, WireMessage defaults) {
    sequence->default_clock = message_find(defaults, DEFAULTS_CLOCK).value;
    sequence->default_track =
        message_find(message_find(defaults, DEFAULTS_TRACK_EVENT).bytes, TRACK_EVENT_DEFAULTS_TRACK).value;
}

static GHashTable *clocks_with(const Sequences *sequences, const PacketSequence *sequence, uint64_t id) {
    return id >= FIRST_PRIVATE_CLOCK && id < FIRST_CUSTOM_CLOCK ? sequence->clocks : sequences->clocks;
}

static TraceClock read_clock(WireMessage reading) {
    uint64_t unit_ns = message_find(reading, READING_UNIT).value ?: 1;
    return (TraceClock){ 0, unit_ns, message_find(reading, READING_TIMESTAMP).value * unit_ns,
                         message_find(reading, READING_IS_INCREMENTAL).value };
}

/* Returns the trace's time at the snapshot. Failing a known clock, the first in the snapshot stands in for
 * it. */
static uint64_t find_trace_time(const Sequences *sequences, WireMessage snapshot) {
    uint64_t ns = 0;
    bool is_first = true;
    for (WireField field; message_next(&snapshot, &field);) {
        if (field.number != SNAPSHOT_CLOCK)
            continue;
        uint64_t id = message_find(field.bytes, READING_ID).value;
        const TraceClock *known = g_hash_table_lookup(sequences->clocks, GSIZE_TO_POINTER(id));
        if (id == sequences->trace_clock)
            return read_clock(field.bytes).last_ns;
        if (known || is_first)
            ns = read_clock(field.bytes).last_ns + (known ? known->lead_ns : 0);
        is_first = false;
    }
    return ns;
}

void sequence_read_clocks(Sequences *sequences, PacketSequence *sequence, WireMessage snapshot,
                          Tables *tables) {
    if (g_hash_table_size(sequences->clocks) == 0)
        sequences->trace_clock = message_find(snapshot, SNAPSHOT_PRIMARY).value ?: sequences->trace_clock;
    uint64_t trace_ns = find_trace_time(sequences, snapshot);
    for (WireField field; message_next(&snapshot, &field);) {
        if (field.number != SNAPSHOT_CLOCK)
            continue;
        uint64_t id = message_find(field.bytes, READING_ID).value;
        TraceClock clock = read_clock(field.bytes);
        clock.lead_ns = trace_ns - clock.last_ns;
        g_hash_table_insert(clocks_with(sequences, sequence, id), GSIZE_TO_POINTER(id),
                            g_memdup2(&clock, sizeof(clock)));
        if (id != CLOCK_ID_REALTIME || tables_clocks(tables)->len > 0)
            continue;
        Pb__ClockPairing pairing = PB__CLOCK_PAIRING__INIT;
        pairing.monotonic_ns = pairing.boot_ns = time_clamp((int64_t)trace_ns);
        pairing.wall_ns = time_clamp((int64_t)clock.last_ns);
        tables_add_clock(tables, &pairing);
    }
}

bool sequence_time(Sequences *sequences, PacketSequence *sequence, uint64_t clock_id, uint64_t timestamp,
                   int64_t *ret_ns) {
    clock_id = clock_id ?: sequence->default_clock ?: CLOCK_ID_BOOTTIME;
    TraceClock *clock =
        g_hash_table_lookup(clocks_with(sequences, sequence, clock_id), GSIZE_TO_POINTER(clock_id));
    if (!clock) {
        *ret_ns = (int64_t)timestamp;
        return clock_id < FIRST_PRIVATE_CLOCK;
    }
    clock->last_ns = timestamp * clock->unit_ns + (clock->is_incremental ? clock->last_ns : 0);
    *ret_ns = (int64_t)(clock->last_ns + clock->lead_ns);
    return true;
}
