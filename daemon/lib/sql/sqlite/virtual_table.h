/* The tables of a Database as virtual tables of SQLite. */
#pragma once

#include "daemon/lib/sql/sqlite/state.h"

/* Makes the tables, and the engine's list of plans. */
bool virtual_tables_create(SqlEngine *engine);
