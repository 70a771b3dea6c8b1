/* The rows of one scan, kept compactly in a temporary file so that they can be read again and in another
 * order. */
#pragma once

#include "daemon/lib/sql/cells.h"
#include "daemon/lib/sql/row_request.h"

/* The context must outlive the set. */
RowSet *row_set_new(SqlContext *context, const RowRequest *request);
void row_set_free(RowSet *rows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RowSet, row_set_free)

/* Returns false once the file has failed. row_set_finish() reports why. */
bool row_set_add(RowSet *rows, uint64_t id, const SqlRow *row, const void *subject);
bool row_set_finish(RowSet *rows, GError **error);

/* DatabaseOps describes these four. */
RowCursor *row_cursor_new(RowSet *rows, const Value *key);
void row_cursor_free(RowCursor *cursor);
int64_t row_cursor_next(RowCursor *cursor);
bool row_cursor_cell(RowCursor *cursor, unsigned column, Value *ret);
