/* Converts between a capture's times and the wall clock, by the nearest earlier pairing of the two. */
#pragma once

#include "daemon/lib/capture/tables.h"

/* Both return false if the capture has no pairing. Wall times are nanoseconds since 1970. */
bool wall_clock_from_capture(const Tables *tables, int64_t ns, int64_t *ret_wall_ns);
bool wall_clock_to_capture(const Tables *tables, int64_t wall_ns, int64_t *ret_ns);
/* The date is in the local time zone, to the microsecond. It is NULL if the capture has no pairing. */
GDateTime *wall_clock_date(const Tables *tables, int64_t ns);
/* Returns the same date as ISO 8601 text. */
char *wall_clock_text(const Tables *tables, int64_t ns);
