#include "daemon/lib/sql/sqlite/engine.h"

#include "daemon/lib/sql/sqlite/functions.h"
#include "daemon/lib/sql/sqlite/virtual_table.h"

static void close_engine(SqlEngine *engine) {
    sqlite3_close(engine->connection);
    g_clear_pointer(&engine->plans, g_ptr_array_unref);
    g_free(engine);
}

static SqlEngine *open_engine(const DatabaseOps *ops, Database *database) {
    SqlEngine *engine = g_memdup2(&(SqlEngine){ .ops = ops, .database = database }, sizeof(SqlEngine));
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, false);
    if (sqlite3_open_v2(":memory:", &engine->connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) !=
            SQLITE_OK ||
        !virtual_tables_create(engine) || !functions_register(engine)) {
        close_engine(engine);
        return NULL;
    }
    /* SQLite counts ATTACH as reading, though it can make a file. */
    sqlite3_limit(engine->connection, SQLITE_LIMIT_ATTACHED, 0);
    /* Otherwise a misspelt column in double quotes would silently be text. */
    sqlite3_db_config(engine->connection, SQLITE_DBCONFIG_DQS_DML, false, NULL);
    return engine;
}

static const Value *read_cell(sqlite3_stmt *statement, int column, Value *cell) {
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_NULL)
        return NULL;
    if (type == SQLITE_INTEGER) {
        *cell = (Value){ VALUE_INT, .integer = sqlite3_column_int64(statement, column) };
    } else if (type == SQLITE_FLOAT) {
        *cell = (Value){ VALUE_DOUBLE, .real = sqlite3_column_double(statement, column) };
    } else {
        const char *bytes = sqlite3_column_blob(statement, column) ?: "";
        *cell = (Value){ type == SQLITE_TEXT ? VALUE_STRING : VALUE_BYTES,
                         sqlite3_column_bytes(statement, column), .bytes = bytes };
    }
    return cell;
}

/* The answer begins only after the first step, so that most failures come before any output. */
static int answer(sqlite3_stmt *statement, AnswerSink *sink) {
    int status = sqlite3_step(statement), n_columns = sqlite3_column_count(statement);
    if (n_columns == 0 || (status != SQLITE_ROW && status != SQLITE_DONE))
        return status;
    g_autofree const char **names = g_new(const char *, n_columns);
    g_autofree Value *values = g_new(Value, n_columns);
    g_autofree const Value **cells = g_new(const Value *, n_columns);
    for (int i = 0; i < n_columns; i++)
        names[i] = sqlite3_column_name(statement, i) ?: "";
    sink->begin(sink, names, n_columns);
    while (status == SQLITE_ROW) {
        for (int i = 0; i < n_columns; i++)
            cells[i] = read_cell(statement, i, &values[i]);
        status = sink->row(sink, cells) ? sqlite3_step(statement) : SQLITE_DONE;
    }
    sink->end(sink, status == SQLITE_DONE);
    return status;
}

static bool run_statement(SqlEngine *engine, const char *text, const char **rest, AnswerSink *sink,
                          SqlFailure *ret) {
    int start = (int)(*rest - text);
    sqlite3_stmt *statement;
    int status = sqlite3_prepare_v2(engine->connection, *rest, -1, &statement, rest);
    /* SQLite may read a table once for each branch of an OR, or twice for such a join, and match the rows by
     * id. */
    engine->compares_row_ids =
        statement && g_regex_match_simple("\\b(or|right|full)\\b", sqlite3_sql(statement),
                                          G_REGEX_CASELESS | G_REGEX_RAW, 0);
    if (status != SQLITE_OK) {
        int offset = sqlite3_error_offset(engine->connection);
        *ret = (SqlFailure){ g_strdup(sqlite3_errmsg(engine->connection)), offset < 0 ? -1 : start + offset,
                             status == SQLITE_ERROR };
    } else if (statement && !sqlite3_stmt_readonly(statement)) {
        *ret = (SqlFailure){ g_strdup("a query only reads"), start, true };
    } else if (statement && (status = answer(statement, sink)) != SQLITE_DONE) {
        *ret = (SqlFailure){ g_strdup(sqlite3_errmsg(engine->connection)), -1, status == SQLITE_ERROR };
    }
    sqlite3_finalize(statement);
    g_ptr_array_set_size(engine->plans, 0);
    return !ret->message;
}

static bool run(SqlEngine *engine, const char *text, AnswerSink *sink, SqlFailure *ret) {
    *ret = (SqlFailure){ 0 };
    for (const char *rest = text; *rest;)
        if (!run_statement(engine, text, &rest, sink, ret))
            return false;
    return true;
}

static bool is_complete(const char *text) {
    return sqlite3_complete(text);
}

__attribute__((visibility("default")))
const SqlEngineOps sql_engine = { open_engine, close_engine, run, is_complete };
