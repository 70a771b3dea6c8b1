/* The values of the columns that schema.h describes. */
#pragma once

#include "daemon/lib/sql/schema.h"

/* What the cells of one capture share. Only one thread may use it at a time. */
typedef struct SqlContext {
    const Tables *tables;
    int64_t capture_id; /* Span ids count up from here. */
    GString *text;      /* The last cell's text, if it had to be made. */
    bool has_small_ids; /* Span ids count up from 0 instead, for people to read. */
} SqlContext;

/*
 * Gives a cell as VALUE_INT, VALUE_DOUBLE, VALUE_BOOL or VALUE_STRING, or returns false for null. `subject`
 * came with the row from sql_scan(), and only a detail needs it. Text lasts until the next call.
 */
bool sql_cell(SqlContext *context, const SqlColumn *column, const SqlRow *row, const void *subject,
              Value *ret);
