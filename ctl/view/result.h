/* The one printer of results, as text or as JSON. */
#pragma once

#include "ctl/cli/json.h"
#include "ctl/cli/table.h"
#include "daemon/lib/report/result.h"

/* Prints the tables or the JSON document on standard output, and then the warnings on standard error. */
void result_print(const Result *result, bool as_json, TimeUnit unit);
void result_say_warnings(const Result *result);
/* Adds a row's cells to an object that is open. */
void row_put_json(Json *json, const Row *row);
/* Prints a row as a JSON document. With `one_line`, that is a line of a JSON Lines stream. */
void row_print_json(const Row *row, bool one_line);
/* Lays out one of a result's tables, for an output other than standard output. */
Table *table_of(const RowList *list, TimeUnit unit);
