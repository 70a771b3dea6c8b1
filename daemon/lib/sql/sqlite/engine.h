/* Runs SQL over a Database. This is a module of its own, so that only the verb that needs SQLite loads it. */
#pragma once

#include "daemon/lib/sql/database.h"

typedef struct SqlEngine SqlEngine;

/* A consumer embeds this as its first member. Each statement that has columns makes one answer. */
typedef struct AnswerSink AnswerSink;
struct AnswerSink {
    void (*begin)(AnswerSink *sink, const char *const *columns, unsigned n_columns);
    /* A cell is NULL, or a VALUE_INT, VALUE_DOUBLE, VALUE_STRING or VALUE_BYTES. Returns false to stop. */
    bool (*row)(AnswerSink *sink, const Value *const *cells);
    void (*end)(AnswerSink *sink, bool is_whole);
};

typedef struct SqlFailure {
    char *message;
    int offset;        /* of the fault in the text, or -1 */
    bool is_statement; /* The statement is at fault, rather than the capture or the machine. */
} SqlFailure;

typedef struct SqlEngineOps {
    /* Returns NULL if there is no memory. */
    SqlEngine *(*open)(const DatabaseOps *ops, Database *database);
    void (*close)(SqlEngine *engine);
    /* Runs each statement of the text. On a failure, the caller frees the message. */
    bool (*run)(SqlEngine *engine, const char *text, AnswerSink *sink, SqlFailure *ret);
    /* Whether the text ends with a whole statement and its semicolon. */
    bool (*is_complete)(const char *text);
} SqlEngineOps;

extern const SqlEngineOps sql_engine;
