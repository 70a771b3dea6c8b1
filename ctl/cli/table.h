/*
 * A table on standard output. Where it is wider than the terminal, optional columns go until the text columns
 * have fair room, and then the widest texts lose their middles. Every cell is made printable.
 */
#pragma once

#include "ctl/cli/terminal.h"

typedef enum ColumnKind {
    COLUMN_NUMBER, /* It stands to the right, and is never cut. */
    COLUMN_TEXT,   /* It stands to the left. */
} ColumnKind;

/* A list of columns ends with a column that has no title. */
typedef struct Column {
    const char *title;
    ColumnKind kind;
    unsigned optional; /* Where room is short, the highest goes first. 0 always stays. */
} Column;

typedef struct Table Table;

Table *table_new(const Column *columns);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* Cells fill each row from the left, and then the next row. A column whose cells are all "" is not shown. */
void table_add(Table *table, Style style, const char *text);
void table_addf(Table *table, Style style, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Adds a name in a tree. Beyond a certain level the depth is given as a number, so that lines stay short. */
void table_add_nested(Table *table, Style style, unsigned level, const char *text);
void table_print(const Table *table);

/* Receives a row's cells from the left, each with the blanks before it, and then a NULL text for its end. */
typedef void CellWriter(void *context, unsigned n_blanks, Style style, const char *text);
/* Lays the table out for another output: the titles, then at most `max_rows` rows from `first_row` on. */
void table_write(const Table *table, unsigned room, unsigned first_row, unsigned max_rows, CellWriter *write,
                 void *context);
