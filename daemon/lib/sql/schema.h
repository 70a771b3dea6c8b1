/*
 * A capture as the tables spans, args, counters, waits, samples and threads. Their columns are defined here
 * once, for every output that has rows and columns with types.
 *
 * A table has many columns, but a row holds little. Most columns follow from one of the row's keys, as a
 * host's name follows from the process, and others are null unless the row has that detail. So a writer that
 * must be fast looks at a column's `source`, and any other just calls sql_cell().
 */
#pragma once

#include "daemon/lib/spans/query.h"

typedef enum SqlType {
    SQL_INTEGER,
    SQL_REAL,
    SQL_BOOLEAN,
    SQL_TEXT, /* It is always valid UTF-8. */
    SQL_TIME, /* Microseconds since 1970, in UTC. Some query engines refuse or round nanoseconds. */
} SqlType;

typedef enum SqlKey {
    SQL_KEY_PROCESS,
    SQL_KEY_THREAD,
    SQL_KEY_SITE,
    SQL_KEY_OTHER, /* A span's depth, an argument's key or a wait's reason. */
    N_SQL_KEYS,
} SqlKey;

typedef enum SqlNumber {
    SQL_SPAN_ID,
    SQL_PARENT_ID,
    SQL_WALL_US,
    SQL_START_NS,
    SQL_DURATION_NS,
    SQL_SELF_NS,
    N_SQL_NUMBERS,
} SqlNumber;

#define SQL_NULL_NUMBER INT64_MIN

typedef struct SqlRow {
    uint32_t keys[N_SQL_KEYS];
    int64_t numbers[N_SQL_NUMBERS];
    uint32_t flags;   /* SpanFlags. */
    uint32_t details; /* SqlDetails: what the row's subject has to say. */
} SqlRow;

typedef enum SqlDetails {
    SQL_HAS_SUBJECT = 1 << 0, /* Every row has this but those of spans, which have the others. */
    SQL_HAS_ARGS = 1 << 1,
    SQL_HAS_ERROR = 1 << 2,
    SQL_HAS_TRACE = 1 << 3,
    SQL_HAS_TRACK = 1 << 4,
    SQL_HAS_STATES = 1 << 5,
} SqlDetails;

/* The comments say what a column's `index` is. */
typedef enum SqlSource {
    SQL_FROM_KEY,    /* An SqlKey. The cell depends on that key alone, and is never null. */
    SQL_FROM_NUMBER, /* An SqlNumber. */
    SQL_FROM_FLAGS,  /* A mask. The cell says whether the row has any of those flags. */
    SQL_FROM_DETAIL, /* One of SqlDetails. The cell is null unless the row has it. */
} SqlSource;

typedef struct SqlColumn {
    const char *name;
    SqlType type;
    SqlSource source;
    uint32_t index;
    uint32_t field; /* An SqlField, for sql_cell(). */
    const char *help;
} SqlColumn;

typedef enum SqlTableId {
    SQL_SPANS,
    SQL_ARGS,
    SQL_COUNTERS,
    SQL_WAITS,
    SQL_SAMPLES,
    SQL_THREADS,
    N_SQL_TABLES,
} SqlTableId;

/* In the order of SqlTableId, for an OPTION_CHOICE. */
#define SQL_TABLE_NAMES "spans|args|counters|waits|samples|threads"

typedef struct SqlTable {
    const char *name;
    const SqlColumn *columns;
    unsigned n_columns;
} SqlTable;

extern const SqlTable sql_tables[N_SQL_TABLES];
