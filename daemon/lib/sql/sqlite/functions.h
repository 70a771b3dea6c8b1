/* The SQL functions that SQLite lacks: percentiles, and tests for an ancestor. */
#pragma once

#include "daemon/lib/sql/sqlite/state.h"

bool functions_register(SqlEngine *engine);
