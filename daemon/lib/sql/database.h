/*
 * A capture as a database: what an SQL engine needs to read the tables of schema.h.
 *
 * A scan pushes rows, while an engine pulls them, and a join pulls them many times. So the engine asks for
 * the columns and rows that one use of a table needs, and gets them as a RowSet, which cursors then read. The
 * engine is a module that is loaded late, so it reaches these functions through a table of pointers.
 */
#pragma once

#include "daemon/lib/sql/row_request.h"

typedef struct Database Database;

/* A span's place in the tree. Ids are those of the span_id columns, and 0 means none. */
typedef struct SpanLink {
    uint32_t parent, site;
} SpanLink;

typedef struct DatabaseOps {
    const SqlTable *tables;
    RowSet *(*select)(Database *database, const RowRequest *request, GError **error);
    void (*free_rows)(RowSet *rows);
    /* Without a key, the cursor gives every row.
     * With one, it gives at least the rows that have this value. */
    RowCursor *(*open_cursor)(RowSet *rows, const Value *key);
    void (*free_cursor)(RowCursor *cursor);
    /* Moves to the next row, and returns its id, or -1 at the end. */
    int64_t (*next)(RowCursor *cursor);
    /* Gives a cell as sql_cell() does. */
    bool (*cell)(RowCursor *cursor, unsigned column, Value *ret);
    /* Returns a SpanLink for each span id. The database keeps the array. */
    const GArray *(*span_links)(Database *database, GError **error);
    const char *(*site_name)(const Database *database, uint32_t site);
} DatabaseOps;

extern const DatabaseOps database_ops;

/* The capture and the query must outlive the database. */
Database *database_new(Capture *capture, const Query *query);
void database_free(Database *database);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Database, database_free)
