/* Prints the answers of SQL statements on standard output, as their rows arrive. */
#pragma once

#include "ctl/cli/json.h"
#include "ctl/cli/table.h"
#include "daemon/lib/sql/sqlite/engine.h"

typedef enum AnswerFormat {
    ANSWER_TABLE,
    ANSWER_CSV,
    ANSWER_JSON,
} AnswerFormat;

#define ANSWER_FORMATS "table|csv|json"

typedef struct AnswerPrinter {
    AnswerSink sink;
    AnswerFormat format;
    uint64_t n_answers;
    /* The rest is about the answer in progress. */
    const char *const *columns;
    unsigned n_columns;
    uint64_t n_rows;
    Json *json;
    GPtrArray *page; /* the table's cells (char *) that are not yet printed, with NULL for null */
    bool *has_text;  /* by column */
} AnswerPrinter;

AnswerPrinter answer_printer(AnswerFormat format);
