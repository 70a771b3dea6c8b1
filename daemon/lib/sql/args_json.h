/* A span's arguments as one JSON object, which is how a table with a row for each span holds them. */
#pragma once

#include "daemon/lib/spans/span.h"

/* The keys are sorted, and a repeated key has an array. */
void args_append_json(GString *text, const Tables *tables, const Arg *args, uint32_t n_args);
