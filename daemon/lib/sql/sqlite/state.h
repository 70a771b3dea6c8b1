/* What the files of the SQLite module share. */
#pragma once

#include <sqlite3.h>

#include "daemon/lib/sql/database.h"

typedef struct SqlEngine {
    sqlite3 *connection;
    const DatabaseOps *ops;
    Database *database;
    GPtrArray *plans; /* of the statement in progress; virtual_table.c has their type */
    bool compares_row_ids;
} SqlEngine;
