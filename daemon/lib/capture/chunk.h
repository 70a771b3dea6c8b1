/*
 * A chunk is a run of one thread's events that stands alone: it lists the spans open at its start, and its
 * times count from its own base. Every source of events makes chunks; docs/formats.md gives the bytes.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define CHUNK_TARGET_SIZE (64 * 1024)
#define CHUNK_MAX_FRAMES 256 /* open spans that a chunk lists, outermost first */
#define CHUNK_MAX_DEPTH (1 << 20)
#define CHUNK_MAX_BYTES 16384 /* of one value; the writer cuts longer text and marks the cut */

/* Readers hold times within this far of zero, some 146 years, so that no difference of two overflows. */
#define TIME_LIMIT_NS (INT64_MAX / 2)

static inline int64_t time_clamp(int64_t ns) {
    return CLAMP(ns, -TIME_LIMIT_NS, TIME_LIMIT_NS);
}

static inline int64_t time_after(int64_t clamped_ns, uint64_t length_ns) {
    return clamped_ns + (int64_t)MIN(length_ns, (uint64_t)(TIME_LIMIT_NS - clamped_ns));
}

/* A thread's events may come from several sources. Each has its own chunks, and readers merge them by time.
 */
typedef enum Stream {
    STREAM_CLIENT, /* the thread's ring, or an imported file */
    STREAM_PROBES,
    STREAM_SCHED,
    STREAM_SAMPLES,
    N_STREAMS,
} Stream;

/* The values are stored in files, and shared with enum ring_value_type. */
typedef enum ValueType {
    VALUE_BOOL,
    VALUE_INT,
    VALUE_UINT,
    VALUE_DOUBLE,
    VALUE_POINTER,
    VALUE_STRING, /* as the program gave it, so not always valid UTF-8 */
    VALUE_BYTES,
    VALUE_JSON, /* an imported array, object or null, as JSON text */
} ValueType;

typedef struct Value {
    ValueType type;
    uint32_t size; /* of `bytes`, which has no terminator */
    union {
        int64_t integer;
        uint64_t natural; /* also a bool or a pointer */
        double real;
        const char *bytes;
    };
} Value;

/* Whether a counter can take it. */
static inline bool value_is_amount(const Value *value) {
    return value->type == VALUE_INT || value->type == VALUE_DOUBLE;
}

static inline double amount_as_real(const Value *amount) {
    return amount->type == VALUE_DOUBLE ? amount->real : (double)amount->integer;
}

typedef enum ThreadState {
    THREAD_RUNNING,
    THREAD_PREEMPTED,
    THREAD_BLOCKED,
    THREAD_STATE_UNKNOWN,
} ThreadState;

/* The values from EVENT_ARG on are stored in files. The comments name the fields that each kind uses. */
typedef enum EventKind {
    EVENT_ARG,           /* site, value: on the innermost span */
    EVENT_MARK,          /* site, ns */
    EVENT_COUNTER_SET,   /* site, ns, value (VALUE_INT or VALUE_DOUBLE) */
    EVENT_COUNTER_ADD,   /* site, ns, value */
    EVENT_ASYNC_BEGIN,   /* site, ns, id */
    EVENT_ASYNC_END,     /* site, ns, id */
    EVENT_FLOW_OUT,      /* ns, id */
    EVENT_FLOW_IN,       /* ns, id */
    EVENT_STATE,         /* ns, id (a ThreadState) */
    EVENT_SAMPLE,        /* ns, id (the nanoseconds it stands for), value (bytes: varint sites, root first) */
    EVENT_NEXT_ARG,      /* site, value: on the next mark or async event */
    EVENT_TICK,          /* id (budget in ns), count (log every nth): makes the innermost span a tick */
    EVENT_GAP,           /* ns, id (its length from ns on), count (events lost) */
    EVENT_ABANDON,       /* ns, count: that many innermost spans ended at some unknown time */
    EVENT_BEGIN_UNKNOWN, /* site, ns: a span is open that began at some unknown earlier time */
    EVENT_INHERIT,       /* site, ns: a span is open whose begin, at ns, is not an event of this capture */
    EVENT_NEXT_UNKNOWN,  /* the next async event's time is only a moment at which its span was open */
    N_STORED_EVENT_KINDS,
    EVENT_BEGIN = 64, /* site, ns */
    EVENT_END,        /* ns. With no span open, it ends one whose begin and name are unknown */
} EventKind;

/* As bits of ChunkInfo.kinds. */
#define COUNTER_KINDS (1U << EVENT_COUNTER_SET | 1U << EVENT_COUNTER_ADD)
#define ASYNC_KINDS (1U << EVENT_ASYNC_BEGIN | 1U << EVENT_ASYNC_END)

typedef struct Event {
    EventKind kind;
    bool explicit_time; /* the program chose `ns`, so it need not follow the times before it */
    uint32_t site;
    int64_t ns;
    uint64_t id;
    uint64_t count;
    Value value;
} Event;

/* The kinds up to EVENT_NEXT_ARG, and begins and ends, are what "kept + lost = emitted" counts. */
static inline bool event_is_counted(EventKind kind) {
    return kind <= EVENT_NEXT_ARG || kind >= EVENT_BEGIN;
}

typedef struct OpenSpan {
    int64_t begin_ns;
    uint32_t site;
    bool begin_unknown;
} OpenSpan;

typedef struct ChunkInfo {
    uint32_t thread;
    uint32_t stream;
    uint64_t sequence; /* from 0, per thread and stream: a hole means that chunks are missing */
    uint32_t depth;    /* spans open at its start */
    uint32_t kinds;    /* bit n is set if it holds a stored kind n, so that readers can pass it by */
    int64_t base_ns;   /* never decreases along a stream */
    int64_t min_ns, max_ns;
    uint64_t n_events, n_lost;
} ChunkInfo;

/* One allocation, freed with g_free(). */
typedef struct Chunk {
    ChunkInfo info;
    uint32_t size;
    uint8_t data[];
} Chunk;

/*
 * An event starts with a varint tag. Begins and ends are nearly all events, so they get the short ones:
 *     delta << 1          an end
 *     site << 2 | 1       a begin; its delta follows
 *     operation << 2 | 3  a stored kind, or one of the operations below
 */
enum {
    CHUNK_OP_OFFSET = 20,    /* zigzag: the next event's time is this far from the cursor, which stays */
    CHUNK_OP_SKIPPABLE = 24, /* from here on a byte count follows, so that older readers can skip it */
};

/* What follows the tag of a stored kind, in this order. */
enum {
    CHUNK_FIELD_SITE = 1,
    CHUNK_FIELD_TIME = 2,
    CHUNK_FIELD_ID = 4,
    CHUNK_FIELD_COUNT = 8,
    CHUNK_FIELD_VALUE = 16,
};
extern const uint8_t chunk_fields[N_STORED_EVENT_KINDS];
