/* Numbers as they stand in JSON text, with or without quotes. The text is terminated. */
#pragma once

#include "daemon/lib/capture/chunk.h"

/* Microseconds to the nearest nanosecond, never through a double. Fails beyond TIME_LIMIT_NS. */
bool parse_microseconds(const char *text, int64_t *ret_ns);
/* VALUE_INT where it fits, else VALUE_UINT, else VALUE_DOUBLE. */
bool parse_number(const char *text, Value *ret);
